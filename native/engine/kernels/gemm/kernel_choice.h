#pragma once

#include <ATen/EmptyTensor.h>
#include <ATen/autocast_mode.h>

#include "engine/base/torch.h"
#include "engine/kernels/vector/kernels.h"

namespace ltn {

// The kernels for this CPU's instruction set, or null if there are none.
const VectorKernels* ChosenKernels();

// Whether a kernel may read the tensor's memory as floats.
inline bool IsPlainFloat(const at::Tensor& tensor) {
  return tensor.defined() && tensor.is_cpu() && tensor.scalar_type() == at::kFloat && tensor.layout() == at::kStrided &&
         !tensor.is_nested() && !tensor.is_neg() && !tensor._is_zerotensor() &&
         !at::autocast::is_autocast_enabled(at::kCPU);
}

// Allocates an uninitialized row-major tensor without going through the dispatcher.
inline at::Tensor NewFloats(at::IntArrayRef sizes) { return at::detail::empty_cpu(sizes, at::kFloat); }

// Returns null for an undefined tensor.
inline const float* FloatsOf(const at::Tensor& tensor) {
  return tensor.defined() ? tensor.const_data_ptr<float>() : nullptr;
}

inline int64_t CeilDivide(int64_t count, int64_t size) { return (count + size - 1) / size; }
inline int64_t RoundUp(int64_t count, int64_t size) { return CeilDivide(count, size) * size; }

// The cost of copying or post-processing one number, measured in multiplications of the matrix kernel.
constexpr int64_t kWorkOfNumber = 8;

// Splits the items among the threads, and calls use(first, end) on each. `work` is one item's cost in multiplications.
template <class Use>
void ParallelRanges(int64_t items, int64_t work, const Use& use) {
  // Below this, waking a second thread costs more than it saves.
  constexpr int64_t kMinParallelWork = 100'000;
  at::parallel_for(0, items, CeilDivide(kMinParallelWork, std::max<int64_t>(work, 1)), use);
}

// Like ParallelRanges, but calls use(item) for each item.
template <class Use>
void ParallelForEach(int64_t items, int64_t work, const Use& use) {
  ParallelRanges(items, work, [&](int64_t first, int64_t end) {
    for (int64_t item = first; item < end; ++item) use(item);
  });
}

}  // namespace ltn
