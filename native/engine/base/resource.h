#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

#include "engine/base/torch.h"

namespace ltn {

// What is alive in the whole process, for memory().
struct LiveCounts {
  std::atomic<int64_t> models{0};
  std::atomic<int64_t> tensors{0};
  std::atomic<int64_t> bytes{0};
  std::atomic<int64_t> device_bytes{0};
};
inline LiveCounts live;

// Something that travels beside the tape, and that JavaScript may hold by a handle.
class Resource {
 public:
  Resource() = default;
  Resource(const Resource&) = delete;
  Resource& operator=(const Resource&) = delete;
  virtual ~Resource() = default;

  // The memory that the garbage collector should know it can free.
  virtual int64_t Bytes() const { return 0; }
};

// A dense tensor that nothing else refers to, and that nothing writes. On a device, its kernels have finished.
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

// A tensor that a sequence carries, or a generator's cache. JavaScript gets a handle and its layout, on the CPU too,
// but never its elements.
class KeptTensor : public HeldTensor {
 public:
  using HeldTensor::HeldTensor;
};

}  // namespace ltn
