#include "engine/kernels/base/views.h"

#include <algorithm>
#include <numeric>

namespace ltn {

AxisOrder RowMajor(int64_t rank) {
  AxisOrder order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

AxisOrder ChannelsLast(int64_t rank) {
  AxisOrder order = RowMajor(rank);
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

AxisOrder OrderOf(const at::Tensor& tensor) {
  const at::IntArrayRef sizes = tensor.sizes(), strides = tensor.strides();
  AxisOrder order = RowMajor(tensor.dim()), places;
  if (tensor.is_contiguous()) return order;
  for (const int64_t axis : order) {
    if (sizes[axis] > 1 && strides[axis] > 0) places.push_back(axis);
  }
  AxisOrder sorted = places;
  std::ranges::sort(sorted, {}, [&](int64_t axis) { return std::pair(-strides[axis], axis); });
  for (size_t index = 0; index < places.size(); ++index) order[places[index]] = sorted[index];
  return order;
}

bool IsInOrder(const at::Tensor& tensor, const AxisOrder& order) {
  const at::IntArrayRef sizes = tensor.sizes(), strides = tensor.strides();
  int64_t expected = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); expected *= sizes[*axis++]) {
    if (sizes[*axis] != 1 && strides[*axis] != expected) return false;
  }
  return true;
}

at::Tensor NewFloats(at::IntArrayRef sizes, const AxisOrder& order) {
  // This allocation refuses sizes whose product overflows.
  at::Tensor tensor = NewFloats(sizes);
  if (std::ranges::is_sorted(order)) return tensor;
  at::DimVector strides(sizes.size());
  int64_t stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); stride *= sizes[*axis++]) strides[*axis] = stride;
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides);
  return tensor;
}

View View::Narrowed(int64_t axis, int64_t start, int64_t length) const {
  View view = *this;
  if (length > 0) view.data += start * strides[axis];
  view.sizes[axis] = length;
  return view;
}

View View::Flipped(int64_t axis) const {
  View view = Narrowed(axis, sizes[axis] - 1, sizes[axis]);
  view.strides[axis] = -strides[axis];
  return view;
}

View View::Expanded(int64_t axis, int64_t size) const {
  View view = *this;
  view.sizes[axis] = size;
  view.strides[axis] = 0;
  return view;
}

View View::Unsqueezed(int64_t axis) const {
  View view = *this;
  view.sizes.insert(view.sizes.begin() + axis, 1);
  view.strides.insert(view.strides.begin() + axis, 0);
  return view;
}

View View::Unflattened(int64_t axis, int64_t inner) const {
  View view = Unsqueezed(axis);
  view.sizes[axis] = sizes[axis] / inner, view.sizes[axis + 1] = inner;
  view.strides[axis] = strides[axis] * inner;
  return view;
}

View View::Permuted(at::IntArrayRef order) const {
  View view = *this;
  for (size_t axis = 0; axis < order.size(); ++axis)
    view.sizes[axis] = sizes[order[axis]], view.strides[axis] = strides[order[axis]];
  return view;
}

}  // namespace ltn
