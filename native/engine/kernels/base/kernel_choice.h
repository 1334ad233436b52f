#pragma once

#include <ATen/autocast_mode.h>

#include "engine/kernels/base/launch.h"
#include "engine/kernels/vector/kernels.h"

namespace ltn {

// The kernels for this CPU's instruction set, or null if there are none.
const VectorKernels* ChosenKernels();

// Whether a kernel may read the tensor's memory as it is.
inline bool IsPlain(const at::Tensor& tensor) {
  return tensor.defined() && tensor.is_cpu() && tensor.layout() == at::kStrided && !tensor.is_nested() &&
         !tensor.is_neg() && !tensor._is_zerotensor() && !at::autocast::is_autocast_enabled(at::kCPU);
}

inline bool IsPlainFloat(const at::Tensor& tensor) { return IsPlain(tensor) && tensor.scalar_type() == at::kFloat; }

// Returns null for an undefined tensor.
inline const float* FloatsOf(const at::Tensor& tensor) {
  return tensor.defined() ? tensor.const_data_ptr<float>() : nullptr;
}

inline int64_t CeilDivide(int64_t count, int64_t size) { return (count + size - 1) / size; }
inline int64_t RoundUp(int64_t count, int64_t size) { return CeilDivide(count, size) * size; }

}  // namespace ltn
