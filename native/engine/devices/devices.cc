#include "engine/devices/devices.h"

#include <ATen/core/CachingHostAllocator.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <torch/csrc/jit/python/update_graph_executor_opt.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "engine/base/failure.h"
#include "engine/base/warnings.h"
#include "engine/devices/cuda_driver.h"

namespace ltn {
namespace {

struct UsedDevice {
  c10::Device device;
  c10::Stream transfers;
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

// The driver counts a GPU even where LibTorch holds no kernels that are old enough for it. Empty if one can be used.
std::string WhyCudaGpusAreTooOld(int count) {
  int newest = 0;
  for (int index = 0; index < count; ++index) newest = std::max(newest, CudaCapability(index));
  // Every supported LibTorch runs on sm_80, and reading the flags opens cuDNN.
  if (newest == 0 || newest >= 80) return {};
  const std::string flags = at::detail::getCUDAHooks().showConfig();
  constexpr std::string_view kTarget = "arch=compute_";
  int oldest = 0;
  for (size_t at = flags.find(kTarget); at != std::string::npos; at = flags.find(kTarget, at + 1)) {
    const int target = std::atoi(&flags[at + kTarget.size()]);
    oldest = oldest == 0 ? target : std::min(oldest, target);
  }
  if (newest >= oldest) return {};
  return c10::str("no kernel image: the GPU is sm_", newest, ", and this LibTorch starts at sm_", oldest);
}

// at::launch hands on LibTorch's other thread-local settings, but not these two.
void LaunchFork(std::function<void()> task) {
  WarningLog* log = WarningLog::Current();
  at::launch([log = log != nullptr ? log->shared_from_this() : nullptr, task = std::move(task)] {
    const c10::WarningUtils::WarningHandlerGuard warnings(log.get());
    const torch::jit::GraphOptimizerEnabledGuard no_profiling(false);
    task();
  });
}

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
    if (type != c10::kCUDA) return {count, {}};
    static const std::string& too_old = *new std::string(WhyCudaGpusAreTooOld(count));
    return {too_old.empty() ? count : 0, too_old};
  } catch (...) {
    return {0, CurrentFailure(code::kDevice).what()};
  }
}

c10::Stream NewStream(c10::Device device) {
  if (device.is_cpu()) return c10::Stream(c10::Stream::DEFAULT, device);
  ThrowIfLost(device);
  try {
    at::globalContext().lazyInitDevice(device.type());
    const c10::impl::VirtualGuardImpl backend(device.type());
    // The first stream starts the device, which is too slow to do under the lock.
    const c10::Stream stream = backend.getStreamFromGlobalPool(device, false);
    const std::lock_guard lock(TheRegistry().mutex);
    if (!TheRegistry().used.contains(device.str())) {
      TheRegistry().used.emplace(device.str(), UsedDevice{device, backend.getStreamFromGlobalPool(device, false), {}});
    }
    return stream;
  } catch (...) {
    throw CurrentFailure(code::kDevice);
  }
}

c10::Stream TransferStream(c10::Device device) {
  if (device.is_cpu()) return NewStream(device);
  for (const UsedDevice& used : UsedDevices()) {
    if (used.device == device) return used.transfers;
  }
  NewStream(device);
  return TransferStream(device);
}

void FinishCurrentStream(c10::Device device) {
  if (!device.is_cpu()) c10::impl::VirtualGuardImpl(device.type()).getStream(device).synchronize();
}

std::function<void(std::function<void()>)> ForkLauncher(c10::Device device) {
  if (device.is_cpu()) return LaunchFork;
  return [stream = c10::impl::VirtualGuardImpl(device.type()).getStream(device)](std::function<void()> task) {
    LaunchFork([stream, task = std::move(task)] {
      c10::OptionalStreamGuard guard;
      try {
        guard.reset_stream(stream);
      } catch (const c10::Error&) {
        // The device has failed. The caller waits for this task, which will fail and say so.
      }
      task();
    });
  };
}

void MarkLost(c10::Device device, const std::string& reason) {
  const std::lock_guard lock(TheRegistry().mutex);
  TheRegistry().used.at(device.str()).lost_because = device.str() + " failed: " + reason;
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
    auto* allocator = WorkingAllocator(used);
    if (allocator == nullptr) continue;
    allocator->emptyCache();
    if (auto* pinned = at::getHostAllocator(used.device.type())) pinned->empty_cache();
  }
}

}  // namespace ltn
