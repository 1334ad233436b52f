#include "engine/devices/lane.h"

#include <string>
#include <string_view>
#include <utility>

#include "engine/devices/devices.h"
#include "engine/devices/pinned.h"
#include "engine/threads/thread_count.h"

namespace ltn {
namespace {

thread_local Lane* current_lane = nullptr;

}  // namespace

Lane::Lane(c10::Stream stream, std::optional<at::ScalarType> dtype) : stream_(stream), dtype_(dtype) {}

Lane::~Lane() {
  if (use_) current_lane = outer_;
}

Lane* Lane::Current() { return current_lane; }

void Lane::Enter() {
  ApplyThreadCount();
  if (device().is_cpu()) return;
  ThrowIfLost(device());
  use_.emplace();
  outer_ = std::exchange(current_lane, this);
  guard_.reset_stream(stream_);
}

at::Tensor Lane::Staging(const at::Tensor& like) {
  const at::Tensor bytes = NewStaging(device(), like.nbytes());
  return in_flight_.emplace_back(at::empty({0}, like.scalar_type()).set_(bytes.storage(), 0, like.sizes()));
}

at::Tensor Lane::HostCopyOf(const at::Tensor& tensor) const {
  for (const auto& [on_device, on_host] : integers_) {
    if (!tensor.has_storage() || !on_device.is_alias_of(tensor) || on_host.dtype() != tensor.dtype()) continue;
    return on_host.as_strided(tensor.sizes(), tensor.strides(), tensor.storage_offset());
  }
  return {};
}

void Lane::NoteCopy(const at::Tensor& copy, const at::Tensor& original) {
  const at::Tensor on_host = HostCopyOf(original);
  if (on_host.defined() && on_host.storage_offset() == 0) integers_.emplace_back(copy, on_host);
}

at::Tensor Lane::ToDevice(at::Tensor tensor, bool copies, bool casts) {
  if (tensor.is_cpu() && !device().is_cpu()) {
    const at::Tensor staged = IsStaging(tensor) ? in_flight_.emplace_back(tensor) : Staging(tensor).copy_(tensor);
    tensor = staged.to(staged.options().device(device()), /*non_blocking=*/true);
    if (tensor.scalar_type() == at::kLong || tensor.scalar_type() == at::kInt) integers_.emplace_back(tensor, staged);
    copies = false;
  } else if (tensor.device() != device()) {
    ThrowIfLost(tensor.device());
    const DeviceUse use;
    tensor = tensor.to(device());
    copies = false;
  }
  const at::ScalarType wanted = casts && dtype_ && tensor.is_floating_point() ? *dtype_ : tensor.scalar_type();
  if (!copies && wanted == tensor.scalar_type()) return tensor;
  return tensor.to(wanted, /*non_blocking=*/false, /*copy=*/true);
}

at::Tensor Lane::StartCopyToHost(const at::Tensor& tensor) {
  if (tensor.device() != device()) return tensor.cpu();
  in_flight_.push_back(tensor);
  return Staging(tensor).copy_(tensor, /*non_blocking=*/true);
}

void Lane::Wait() {
  if (device().is_cpu()) return;
  stream_.synchronize();
  integers_.clear();
  in_flight_.clear();
}

// Finds out whether the error has broken the device's context. Only such an error makes every later wait fail too.
Failure Lane::Diagnose(Failure failure) {
  if (device().is_cpu() || std::string_view(failure.code) == code::kDeviceLost) return failure;
  for (int attempt = 0; attempt < 2; ++attempt) {
    try {
      Wait();
      return failure;
    } catch (...) {
      // The first wait may only be reporting an earlier, harmless error.
    }
  }
  const std::string text = failure.what();
  const std::string reason = text.substr(0, text.find('\n'));
  MarkLost(device(), reason);
  return Failure(code::kDeviceLost, device().str() + " failed: " + reason, std::move(failure.script_trace));
}

}  // namespace ltn
