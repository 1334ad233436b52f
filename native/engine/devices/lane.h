#pragma once

#include <c10/core/StreamGuard.h>

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "engine/base/failure.h"
#include "engine/base/torch.h"
#include "engine/devices/gate.h"

namespace ltn {

// One operation's use of a device stream. Copies are asynchronous and go through pinned memory.
//
// Every operation waits for its stream before it completes, whether it failed or not. That is all the ordering there
// is between streams: JavaScript only ever holds finished tensors, and no input is freed under a running kernel.
class Lane {
 public:
  // With `dtype`, floating-point tensors are cast to it on the way in and to float32 on the way out.
  explicit Lane(c10::Stream stream, std::optional<at::ScalarType> dtype = std::nullopt);
  Lane(const Lane&) = delete;
  ~Lane();

  // The lane on a device that this thread is running, or null.
  static Lane* Current();

  c10::Stream stream() const { return stream_; }
  c10::Device device() const { return stream_.device(); }
  std::optional<at::ScalarType> dtype() const { return dtype_; }

  // The tensor on this lane's device. With `copies` it is new memory, even if it was there already.
  at::Tensor BringIn(at::Tensor tensor, bool copies, bool casts = true);

  // The result can be read after Wait().
  at::Tensor StartCopyToHost(const at::Tensor& tensor);

  void Wait();

  // The same view of the host's copy, for a view of integers that this lane uploaded. Otherwise undefined.
  at::Tensor HostCopyOf(const at::Tensor& tensor) const;
  // Says that `copy` has the elements and the layout of `original`.
  void NoteCopy(const at::Tensor& copy, const at::Tensor& original);

  // Lets go of it when the lane ends, and so after its last kernel.
  void Hold(std::shared_ptr<void> thing) { held_.push_back(std::move(thing)); }

  // Runs `work` on this lane, and throws what it throws as a Failure.
  template <class Work>
  auto Run(const char* otherwise, Work&& work) {
    try {
      Enter();
      return work();
    } catch (...) {
      throw Diagnose(CurrentFailure(otherwise));
    }
  }

 private:
  void Enter();
  Failure Diagnose(Failure failure);
  at::Tensor Staging(const at::Tensor& like);

  const c10::Stream stream_;
  const std::optional<at::ScalarType> dtype_;
  std::optional<DeviceUse> use_;
  c10::OptionalStreamGuard guard_;
  Lane* outer_ = nullptr;
  std::vector<at::Tensor> in_flight_;
  // Each on the device, and on the host.
  std::vector<std::pair<at::Tensor, at::Tensor>> integers_;
  std::vector<std::shared_ptr<void>> held_;
};

}  // namespace ltn
