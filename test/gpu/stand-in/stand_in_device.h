// A test-only accelerator, `privateuseone`, made of host memory. It punishes the mistakes that CUDA punishes, and
// does so every time where CUDA would only sometimes.
#pragma once

#include <c10/core/Allocator.h>
#include <c10/core/Device.h>
#include <c10/core/Storage.h>

#include <functional>
#include <string>

namespace stand_in {

constexpr auto kType = c10::DeviceType::PrivateUse1;

c10::Allocator* DeviceAllocator();

// Says whether this is pinned memory. If so, freeing it will need the device, as it does after a copy on CUDA.
bool UsePinned(const void* data, c10::Device device);

// What follows acts on the device's current stream.
void NoteWrite(const c10::Storage& storage);
// Throws if another stream wrote the storage and has not been synchronised since.
void CheckRead(const c10::Storage& storage);
void WhenSynchronised(c10::Device device, std::function<void()> land);
void Synchronise(c10::Device device);

// From now on every synchronisation throws.
void Break(c10::Device device);

void Count(const std::string& name);
void CountStream(c10::Device device);
// Returns a count and starts it again.
int64_t TakeCount(std::string name);

}  // namespace stand_in
