#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

#include "engine/base/torch.h"

namespace ltn {

// The process-wide counts of live objects, for memory().
struct LiveCounts {
  std::atomic<int64_t> models{0};
  std::atomic<int64_t> tensors{0};
  std::atomic<int64_t> bytes{0};
  std::atomic<int64_t> device_bytes{0};
};
inline LiveCounts live;

// A native object that crosses to or from JavaScript as an attachment of the tape, and that a handle may hold.
class Resource {
 public:
  Resource() = default;
  Resource(const Resource&) = delete;
  Resource& operator=(const Resource&) = delete;
  virtual ~Resource() = default;

  // The size to report to the garbage collector.
  virtual int64_t Bytes() const { return 0; }
};

// A dense tensor that nothing else refers to or writes. On a device, the kernels that compute it have finished.
class HeldTensor : public Resource {
 public:
  explicit HeldTensor(at::Tensor tensor) : tensor(std::move(tensor)), bytes_(this->tensor.nbytes()) { Count(1); }
  ~HeldTensor() override { Count(-1); }
  int64_t Bytes() const override { return bytes_; }

  const at::Tensor tensor;

 private:
  void Count(int sign) const {
    live.tensors += sign;
    live.bytes += sign * bytes_;
    if (!tensor.is_cpu()) live.device_bytes += sign * bytes_;
  }

  const int64_t bytes_;
};

// A tensor that stays in the addon between calls, such as a sequence's state or a KV cache. JavaScript gets a handle
// and the layout but never the elements, even on the CPU.
class ResidentTensor : public HeldTensor {
 public:
  using HeldTensor::HeldTensor;
};

}  // namespace ltn
