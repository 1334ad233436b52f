#include "engine/devices/devices.h"

#include <ATen/core/CachingHostAllocator.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <torch/csrc/jit/python/update_graph_executor_opt.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <mutex>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "engine/base/failure.h"
#include "engine/base/warnings.h"
#include "engine/devices/cuda_driver.h"
#include "engine/devices/cuda_graph.h"
#include "engine/devices/gate.h"
#include "engine/devices/pinned.h"
#include "engine/threads/stop.h"

namespace ltn {
namespace {

struct UsedDevice {
  c10::Device device;
  c10::Stream transfers;
  std::string lost_because;
  int64_t outside_bytes = 0;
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

// Suppresses the warning that LibTorch prints for a broken driver. CountDevices returns the same text instead.
struct Silence : c10::WarningHandler {
  void process(const c10::Warning&) override {}
};

// The driver counts a GPU even if it is too old for all of LibTorch's kernels. Returns "" if some GPU is usable.
std::string WhyCudaGpusAreTooOld(int count) {
  int newest = 0;
  for (int index = 0; index < count; ++index) newest = std::max(newest, CudaCapability(index));
  // Skip reading the build flags, which loads cuDNN, if possible: every supported LibTorch runs on sm_80.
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

// at::launch propagates LibTorch's thread-local settings, but not the stop flag, warning handler or optimizer switch.
void LaunchFork(std::function<void()> task) {
  WarningLog* log = WarningLog::Current();
  at::launch(
      [log = log != nullptr ? log->shared_from_this() : nullptr, stop = StopScope::Current(), task = std::move(task)] {
        const StopScope stoppable(stop);
        const c10::WarningUtils::WarningHandlerGuard warnings(log.get());
        const torch::jit::GraphOptimizerEnabledGuard no_profiling(false);
        task();
      });
}

c10::Stream NewStream(c10::Device device) {
  ThrowIfLost(device);
  try {
    const DeviceUse use;
    // Without this guard, initializing the back end also creates a context on the first device.
    const c10::DeviceGuard on_device(device);
    at::globalContext().lazyInitDevice(device.type());
    GuardPinnedFrees(device.type());
    const c10::impl::VirtualGuardImpl backend(device.type());
    // Getting the first stream initializes the device, which is too slow to do under the lock.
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

void CountOutside(c10::Device device, int64_t bytes) {
  const std::lock_guard lock(TheRegistry().mutex);
  TheRegistry().used.at(device.str()).outside_bytes += bytes;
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
    // If there are no devices, initializing the back end throws an error that gives the reason.
    if (count == 0) at::globalContext().lazyInitDevice(type);
    if (type != c10::kCUDA) return {count, {}};
    static const std::string& too_old = *new std::string(WhyCudaGpusAreTooOld(count));
    return {too_old.empty() ? count : 0, too_old};
  } catch (...) {
    return {0, CurrentFailure(code::kDevice).what()};
  }
}

c10::Stream ThreadStream(c10::Device device) {
  if (device.is_cpu()) return c10::Stream(c10::Stream::DEFAULT, device);
  thread_local std::unordered_map<c10::Device, c10::Stream> streams;
  if (const auto known = streams.find(device); known != streams.end()) return known->second;
  return streams.emplace(device, NewStream(device)).first->second;
}

c10::Stream TransferStream(c10::Device device) {
  if (device.is_cpu()) return ThreadStream(device);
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
  return [](const std::function<void()>& task) { task(); };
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

bool HasFailed(c10::Device device) {
  if (device.is_cpu()) return false;
  try {
    ThrowIfLost(device);
    const c10::DeviceGuard on_device(device);
    ThreadStream(device).synchronize();
    return false;
  } catch (...) {
    return true;
  }
}

std::vector<DeviceMemory> MeasureDevices() {
  constexpr auto kAll = static_cast<size_t>(c10::CachingAllocator::StatType::AGGREGATE);
  std::vector<DeviceMemory> figures;
  for (const UsedDevice& used : UsedDevices()) {
    if (auto* allocator = WorkingAllocator(used)) {
      const auto stats = allocator->getDeviceStats(used.device.index());
      figures.push_back({used.device.str(), stats.allocated_bytes[kAll].current + used.outside_bytes,
                         stats.reserved_bytes[kAll].current + used.outside_bytes});
    }
  }
  return figures;
}

void ReleaseCachedMemory() {
  const DeviceUse use;
  for (const UsedDevice& used : UsedDevices()) {
    auto* allocator = WorkingAllocator(used);
    if (allocator == nullptr) continue;
    const c10::DeviceGuard on_device(used.device);
    if (const ExclusiveDeviceUse alone{std::chrono::milliseconds(0)}; alone && used.device.is_cuda())
      ClearCublasWorkspaces();
    allocator->emptyCache();
    ReleaseSpareStaging();
    if (auto* pinned = at::getHostAllocator(used.device.type())) pinned->empty_cache();
  }
}

ExternalDeviceMemory::ExternalDeviceMemory(c10::Device device, int64_t bytes) : device_(device), bytes_(bytes) {
  // A trial allocation gives LibTorch's clear out-of-memory error. A compiled package reports only a generic failure.
  at::empty({bytes}, at::device(device).dtype(at::kByte));
  ReleaseCachedMemory();
  CountOutside(device, bytes);
}

ExternalDeviceMemory::~ExternalDeviceMemory() { CountOutside(device_, -bytes_); }

}  // namespace ltn
