// Capturing a CUDA graph, and freeing cuBLAS's workspaces, are safe only while no other thread uses a GPU.
#pragma once

#include <chrono>

namespace ltn {

// A shared lock that every use of a device holds. It waits while another thread holds a ExclusiveDeviceUse.
class DeviceUse {
 public:
  DeviceUse();
  DeviceUse(const DeviceUse&) = delete;
  ~DeviceUse();
};

// Upgrades the thread's DeviceUse to an exclusive lock. It blocks new users and waits up to `timeout` for the current
// ones. Converts to false if the lock was not granted.
class ExclusiveDeviceUse {
 public:
  explicit ExclusiveDeviceUse(std::chrono::milliseconds timeout);
  ExclusiveDeviceUse(const ExclusiveDeviceUse&) = delete;
  ~ExclusiveDeviceUse();

  explicit operator bool() const { return is_granted_; }

 private:
  bool is_granted_ = false;
};

}  // namespace ltn
