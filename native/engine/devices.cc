#include "engine/devices.h"

#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "engine/failure.h"

namespace ltn {
namespace {

struct UsedDevice {
  c10::Device device;
  std::string lost_because;
};

struct Registry {
  std::mutex mutex;
  std::map<std::string, UsedDevice> used;
};

// Never destroyed: inference threads outlive static destructors.
Registry& TheRegistry() {
  static auto* registry = new Registry;
  return *registry;
}

std::vector<UsedDevice> UsedDevices() {
  const std::lock_guard lock(TheRegistry().mutex);
  std::vector<UsedDevice> devices;
  for (const auto& [name, used] : TheRegistry().used) devices.push_back(used);
  return devices;
}

c10::DeviceAllocator* WorkingAllocator(const UsedDevice& used) {
  if (!used.lost_because.empty()) return nullptr;
  auto* allocator = dynamic_cast<c10::DeviceAllocator*>(c10::GetAllocator(used.device.type()));
  return allocator != nullptr && allocator->initialized() ? allocator : nullptr;
}

// Counting devices reports a broken driver as a warning on stderr; we return the same words instead.
struct Silence : c10::WarningHandler {
  void process(const c10::Warning&) override {}
};

}  // namespace

DeviceCount CountDevices(const std::string& type_name) {
  c10::DeviceType type = c10::kCPU;
  try {
    type = c10::Device(type_name).type();
  } catch (const c10::Error&) {
    return {0, "There is no such kind of device."};
  }
  if (type == c10::kCPU || type == c10::kMeta || !c10::impl::hasDeviceGuardImpl(type)) {
    return {0, "This LibTorch has no back end for it."};
  }
  Silence silence;
  const c10::WarningUtils::WarningHandlerGuard quiet(&silence);
  try {
    const int count = c10::impl::VirtualGuardImpl(type).deviceCount();
    // Starting the back end throws the reason why it found nothing.
    if (count == 0) at::globalContext().lazyInitDevice(type);
    return {count, {}};
  } catch (...) {
    return {0, CurrentFailure(code::kDevice).what()};
  }
}

c10::Stream NewStream(c10::Device device) {
  if (device.is_cpu()) return c10::Stream(c10::Stream::DEFAULT, device);
  ThrowIfLost(device);
  try {
    at::globalContext().lazyInitDevice(device.type());
    const c10::Stream stream = c10::impl::VirtualGuardImpl(device.type()).getStreamFromGlobalPool(device, false);
    const std::lock_guard lock(TheRegistry().mutex);
    TheRegistry().used.try_emplace(device.str(), UsedDevice{device, {}});
    return stream;
  } catch (...) {
    throw CurrentFailure(code::kDevice);
  }
}

void MarkLost(c10::Device device, const std::string& reason) {
  const std::lock_guard lock(TheRegistry().mutex);
  TheRegistry().used.insert_or_assign(device.str(), UsedDevice{device, device.str() + " failed: " + reason});
}

void ThrowIfLost(c10::Device device) {
  const std::lock_guard lock(TheRegistry().mutex);
  const auto found = TheRegistry().used.find(device.str());
  if (found != TheRegistry().used.end() && !found->second.lost_because.empty()) {
    throw Failure(code::kDeviceLost, found->second.lost_because);
  }
}

std::vector<std::string> LostDevices() {
  std::vector<std::string> names;
  for (const UsedDevice& used : UsedDevices()) {
    if (!used.lost_because.empty()) names.push_back(used.device.str());
  }
  return names;
}

std::vector<DeviceMemory> MeasureDevices() {
  constexpr auto kAll = static_cast<size_t>(c10::CachingAllocator::StatType::AGGREGATE);
  std::vector<DeviceMemory> figures;
  for (const UsedDevice& used : UsedDevices()) {
    if (auto* allocator = WorkingAllocator(used)) {
      const auto stats = allocator->getDeviceStats(used.device.index());
      figures.push_back({used.device.str(), stats.allocated_bytes[kAll].current, stats.reserved_bytes[kAll].current});
    }
  }
  return figures;
}

void ReleaseCachedMemory() {
  for (const UsedDevice& used : UsedDevices()) {
    if (auto* allocator = WorkingAllocator(used)) allocator->emptyCache();
  }
}

}  // namespace ltn
