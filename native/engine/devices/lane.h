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
// Every operation waits for its stream before it completes, even if it failed. No other ordering between streams is
// needed: JavaScript only ever holds finished tensors, and no input is freed while a kernel reads it.
class Lane {
 public:
  // With `dtype`, floating-point tensors are cast to it on the way in and to float32 on the way out.
  explicit Lane(c10::Stream stream, std::optional<at::ScalarType> dtype = std::nullopt);
  Lane(const Lane&) = delete;
  ~Lane();

  // The lane that this thread is running on a device other than the CPU, or null.
  static Lane* Current();

  c10::Stream stream() const { return stream_; }
  c10::Device device() const { return stream_.device(); }
  std::optional<at::ScalarType> dtype() const { return dtype_; }

  // Moves the tensor to this lane's device. With `copies`, the result is new memory even if the tensor was there.
  at::Tensor ToDevice(at::Tensor tensor, bool copies, bool casts = true);

  // The result can be read after Wait().
  at::Tensor StartCopyToHost(const at::Tensor& tensor);

  void Wait();

  // For a view of an integer tensor that this lane uploaded, the same view of the host's copy. Otherwise undefined.
  at::Tensor HostCopyOf(const at::Tensor& tensor) const;
  // Records that `copy` has the elements and layout of `original`, so that HostCopyOf works for `copy` too.
  void NoteCopy(const at::Tensor& copy, const at::Tensor& original);

  // Keeps the object alive until the lane ends, and so until its last kernel has finished.
  void Hold(std::shared_ptr<void> thing) { held_.push_back(std::move(thing)); }

  // Runs `work` on this lane, and rethrows any exception as a Failure, with the code `otherwise` by default.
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
  // The uploaded integer tensors, each paired with its copy on the host.
  std::vector<std::pair<at::Tensor, at::Tensor>> integers_;
  std::vector<std::shared_ptr<void>> held_;
};

}  // namespace ltn
