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

// This thread's own stream. cuBLAS keeps a workspace for each pair of thread and stream, and the allocator a cache for
// each stream, so this bounds both by the threads. The CPU has only its default stream.
c10::Stream ThreadStream(c10::Device device);

// The one stream for weights and for copies that belong to no model, so that each finds the memory that the last freed.
c10::Stream TransferStream(c10::Device device);

// Waits for what this thread has queued on the device.
void FinishCurrentStream(c10::Device device);

// On a device it runs a fork in place, and so on the caller's stream. LibTorch's own would use the default one,
// unordered.
std::function<void(std::function<void()>)> ForkLauncher(c10::Device device);

void MarkLost(c10::Device device, const std::string& reason);
void ThrowIfLost(c10::Device device);
std::vector<std::string> LostDevices();
// Also finds a failure that no call has met yet.
bool HasFailed(c10::Device device);

struct DeviceMemory {
  std::string device;
  int64_t allocated;
  int64_t reserved;
};
// The allocators' figures for the devices that have been used.
std::vector<DeviceMemory> MeasureDevices();
void ReleaseCachedMemory();

// Device memory that something takes from the driver itself, as a compiled package does for its weights.
class OutsideMemory {
 public:
  // Makes room for it in the driver, or throws that the device is out of memory. It counts for as long as this lives.
  OutsideMemory(c10::Device device, int64_t bytes);
  OutsideMemory(const OutsideMemory&) = delete;
  ~OutsideMemory();

 private:
  const c10::Device device_;
  const int64_t bytes_;
};

}  // namespace ltn
