// Capturing a CUDA graph, and freeing cuBLAS's workspaces, are safe only while no other thread uses a GPU.
#pragma once

#include <chrono>

namespace ltn {

// Every use of a device holds one. It waits while another thread has the devices to itself.
class DeviceUse {
 public:
  DeviceUse();
  DeviceUse(const DeviceUse&) = delete;
  ~DeviceUse();
};

// For a thread that holds a DeviceUse. It keeps new users out, and waits for the others for as long as it is told.
class SoleDeviceUse {
 public:
  explicit SoleDeviceUse(std::chrono::milliseconds patience);
  SoleDeviceUse(const SoleDeviceUse&) = delete;
  ~SoleDeviceUse();

  explicit operator bool() const { return is_granted_; }

 private:
  bool is_granted_ = false;
};

}  // namespace ltn
