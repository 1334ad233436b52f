// Devices, reached only through c10's device-neutral interfaces, so that one binary serves CPU and CUDA builds.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/base/torch.h"

namespace ltn {

struct DeviceCount {
  int count = 0;
  std::string problem;
};
DeviceCount CountDevices(const std::string& type);

// This thread's stream. cuBLAS keeps a workspace for each pair of thread and stream, and the allocator a cache for each
// stream, so one stream per thread bounds both. For the CPU, returns the default stream.
c10::Stream ThreadStream(c10::Device device);

// The device's single stream for weights and for copies outside any model. Sharing it lets them reuse freed memory.
c10::Stream TransferStream(c10::Device device);

// Waits for what this thread has queued on the device.
void FinishCurrentStream(c10::Device device);

// The interpreter's launcher for forks. On a device, a fork runs inline, on the caller's stream. LibTorch's launcher
// would use the default stream, with no ordering against the caller's.
std::function<void(std::function<void()>)> ForkLauncher(c10::Device device);

void MarkLost(c10::Device device, const std::string& reason);
void ThrowIfLost(c10::Device device);
std::vector<std::string> LostDevices();
// Synchronizes with the device, and so also detects a failure that no call has met yet.
bool HasFailed(c10::Device device);

struct DeviceMemory {
  std::string device;
  int64_t allocated;
  int64_t reserved;
};
// The allocators' figures for the devices that have been used.
std::vector<DeviceMemory> MeasureDevices();
void ReleaseCachedMemory();

// Accounts for device memory that bypasses LibTorch's allocator, as a compiled package's weights do.
class ExternalDeviceMemory {
 public:
  // Frees cached memory to make room, or throws if the device is too full. The bytes count while this object lives.
  ExternalDeviceMemory(c10::Device device, int64_t bytes);
  ExternalDeviceMemory(const ExternalDeviceMemory&) = delete;
  ~ExternalDeviceMemory();

 private:
  const c10::Device device_;
  const int64_t bytes_;
};

}  // namespace ltn
