// Devices, reached only through c10's device-neutral interfaces, so that one binary serves CPU and CUDA builds.
#pragma once

#include <string>
#include <vector>

#include "engine/torch.h"

namespace ltn {

struct DeviceCount {
  int count = 0;
  std::string problem;
};
DeviceCount CountDevices(const std::string& type);

// A stream for a lane to keep. The CPU has only its default one.
c10::Stream NewStream(c10::Device device);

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
