#include "engine/devices/gate.h"

#include <condition_variable>
#include <mutex>

namespace ltn {
namespace {

struct Gate {
  std::mutex mutex;
  std::condition_variable changed;
  int threads_inside = 0;
  bool is_closed = false;
};

// Never destroyed: inference threads outlive static destructors.
Gate& gate = *new Gate;
thread_local int uses_of_this_thread = 0;

}  // namespace

DeviceUse::DeviceUse() {
  if (uses_of_this_thread++ > 0) return;
  std::unique_lock lock(gate.mutex);
  gate.changed.wait(lock, [] { return !gate.is_closed; });
  ++gate.threads_inside;
}

DeviceUse::~DeviceUse() {
  if (--uses_of_this_thread > 0) return;
  const std::lock_guard lock(gate.mutex);
  --gate.threads_inside;
  if (gate.is_closed) gate.changed.notify_all();
}

ExclusiveDeviceUse::ExclusiveDeviceUse(std::chrono::milliseconds timeout) {
  std::unique_lock lock(gate.mutex);
  if (gate.is_closed) return;
  gate.is_closed = true;
  is_granted_ = gate.changed.wait_for(lock, timeout, [] { return gate.threads_inside == 1; });
  gate.is_closed = is_granted_;
  if (!is_granted_) gate.changed.notify_all();
}

ExclusiveDeviceUse::~ExclusiveDeviceUse() {
  if (!is_granted_) return;
  const std::lock_guard lock(gate.mutex);
  gate.is_closed = false;
  gate.changed.notify_all();
}

}  // namespace ltn
