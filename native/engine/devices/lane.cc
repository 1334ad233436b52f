#include "engine/devices/lane.h"

#include <memory>
#include <string>
#include <utility>

#include "engine/devices/devices.h"
#include "engine/threads/thread_count.h"

namespace ltn {
namespace {

// CUDA records an event as it frees pinned memory. On a failed device that throws, which in a destructor is fatal.
void FreePinned(c10::DataPtr& block) noexcept {
  try {
    if (void* context = block.release_context()) block.get_deleter()(context);
  } catch (...) {
    // The block is lost with the device.
  }
}

}  // namespace

Lane::Lane(c10::Stream stream, std::optional<at::ScalarType> dtype) : stream_(stream), dtype_(dtype) {}

void Lane::Enter() {
  ApplyThreadCount();
  if (device().is_cpu()) return;
  ThrowIfLost(device());
  guard_.reset_stream(stream_);
}

at::Tensor Lane::Staging(const at::Tensor& like) {
  c10::Allocator* pinned = at::globalContext().getPinnedMemoryAllocator(device().type());
  const auto block = std::make_shared<c10::DataPtr>(pinned->allocate(like.nbytes()));
  // Such a tensor does not own its memory, so Pack copies a result out of it: users keep no pinned pages.
  return in_flight_.emplace_back(
      at::from_blob(block->get(), like.sizes(), [block](void*) { FreePinned(*block); }, at::dtype(like.scalar_type())));
}

at::Tensor Lane::BringIn(at::Tensor tensor, bool copies, bool casts) {
  if (tensor.device() != device()) {
    const bool staged = tensor.is_cpu();
    if (staged) {
      tensor = Staging(tensor).copy_(tensor);
    } else {
      ThrowIfLost(tensor.device());
    }
    tensor = tensor.to(tensor.options().device(device()), /*non_blocking=*/staged);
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
  in_flight_.clear();
}

// An error that has broken the context is sticky: every later wait fails too. No other error is.
Failure Lane::Diagnose(Failure failure) {
  if (device().is_cpu() || failure.code == code::kDeviceLost) return failure;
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
