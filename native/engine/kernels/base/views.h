// The layouts of float32 tensors.
#pragma once

#include "engine/kernels/base/kernel_choice.h"

namespace ltn {

// A tensor's axes as they lie in memory, the slowest first.
using AxisOrder = at::DimVector;

// An axis of size 1, or one that is broadcast, keeps its place.
AxisOrder OrderOf(const at::Tensor& tensor);
AxisOrder RowMajor(int64_t rank);
// Axis 1 comes last.
AxisOrder ChannelsLast(int64_t rank);

// Whether the tensor is dense, with its axes in this order.
bool IsInOrder(const at::Tensor& tensor, const AxisOrder& order);

at::Tensor NewFloats(at::IntArrayRef sizes, const AxisOrder& order);

// A view that a task may keep, since it does not own its memory. Unlike a tensor, it may have negative strides.
struct View {
  explicit View(const at::Tensor& tensor)
      : data(const_cast<float*>(FloatsOf(tensor))), sizes(tensor.sizes()), strides(tensor.strides()) {}

  View Narrowed(int64_t axis, int64_t start, int64_t length) const;
  View Flipped(int64_t axis) const;
  // Repeats an axis of size 1.
  View Expanded(int64_t axis, int64_t size) const;
  // Inserts an axis of size 1.
  View Unsqueezed(int64_t axis) const;
  // Divides an axis into two, of which the second has this size.
  View Unflattened(int64_t axis, int64_t inner) const;
  View Permuted(at::IntArrayRef order) const;

  float* data;
  at::DimVector sizes;
  at::DimVector strides;
};

// Whether a kernel may read the tensor, and has anything to read.
inline bool HasFloats(const at::Tensor& tensor) { return IsPlainFloat(tensor) && tensor.numel() > 0; }

// Counts a negative axis from the end. Returns nothing if there is no such axis.
inline std::optional<int64_t> AxisOf(int64_t axis, int64_t rank) {
  return axis < -rank || axis >= rank ? std::nullopt : std::optional(axis < 0 ? axis + rank : axis);
}

}  // namespace ltn
