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

// A stream for a lane to keep. The CPU has only its default one.
c10::Stream NewStream(c10::Device device);

// The one stream for copies that belong to no model. Cached memory serves only the stream that first asked for it.
c10::Stream TransferStream(c10::Device device);

// Waits for what this thread has queued on the device.
void FinishCurrentStream(c10::Device device);

// Starts forks on this thread's stream. LibTorch's own launcher would leave them on the default one, unordered.
std::function<void(std::function<void()>)> ForkLauncher(c10::Device device);

void MarkLost(c10::Device device, const std::string& reason);
void ThrowIfLost(c10::Device device);
std::vector<std::string> LostDevices();

struct DeviceMemory {
  std::string device;
  int64_t allocated;
  int64_t reserved;
};
// The allocators' figures for the devices that have been used.
std::vector<DeviceMemory> MeasureDevices();
void ReleaseCachedMemory();

}  // namespace ltn
