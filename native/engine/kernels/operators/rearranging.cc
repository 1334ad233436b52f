// Operators that only move numbers.
#include <ATen/InferSize.h>
#include <ATen/TensorUtils.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "engine/kernels/operators/operators.h"

namespace ltn::own {
namespace {

at::Tensor Join(Arguments arguments, bool adds_axis) {
  const std::vector<at::Tensor> parts = arguments[0].toTensorVector();
  if (parts.empty() || !std::ranges::all_of(parts, HasFloats)) return {};
  const auto axis = AxisOf(arguments[1].toInt(), parts[0].dim() + adds_axis);
  if (!axis) return {};
  std::vector<View> views;
  int64_t total = 0;
  for (const at::Tensor& part : parts) {
    if (part.dim() != parts[0].dim()) return {};
    const View& view = views.emplace_back(adds_axis ? View(part).Unsqueezed(*axis) : View(part));
    if (view.Expanded(*axis, 1).sizes != views[0].Expanded(*axis, 1).sizes || view.sizes[*axis] > INT32_MAX) return {};
    total += view.sizes[*axis];
  }
  AxisOrder order = OrderOf(std::ranges::max(parts, {}, &at::Tensor::numel));
  if (adds_axis) {
    for (int64_t& each : order) each += each >= *axis;
    // In memory the new axis follows the one before it, as it does in a row-major result.
    order.insert(*axis == 0 ? order.begin() : std::ranges::find(order, *axis - 1) + 1, *axis);
  }
  at::Tensor result = NewFloats(views[0].Expanded(*axis, total).sizes, order);
  Copies copies;
  int64_t start = 0;
  for (const View& view : views) {
    copies.Add(View(result).Narrowed(*axis, start, view.sizes[*axis]), view);
    start += view.sizes[*axis];
  }
  std::move(copies).Run();
  return result;
}

at::Tensor CopyOnce(at::Tensor result, const View& to, const View& from) {
  Copies copies;
  copies.Add(to, from);
  std::move(copies).Run();
  return result;
}

// Some neighbouring axes of a tensor, which a reshape turns into some of the result's.
struct AxisGroup {
  int64_t first_input;
  int64_t end_input;
  int64_t first_output;
  int64_t end_output;
  int64_t least_stride;
};

// The result keeps the input's fastest axis fastest. So a shuffle of channels stays channels-last.
at::Tensor CopyToShape(const at::Tensor& x, const at::DimVector& sizes) {
  if (at::detail::computeStride(x.sizes(), x.strides(), sizes)) return {};
  c10::SmallVector<AxisGroup, 6> groups;
  for (int64_t input = 0, output = 0; input < x.dim() || output < std::ssize(sizes);) {
    AxisGroup group{input, input, output, output, INT64_MAX};
    int64_t taken = input < x.dim() ? x.size(input++) : 1, given = output < std::ssize(sizes) ? sizes[output++] : 1;
    while (taken != given) taken < given ? taken *= x.size(input++) : given *= sizes[output++];
    for (int64_t axis = group.first_input; axis < input; ++axis) {
      if (x.size(axis) > 1 && x.stride(axis) > 0) group.least_stride = std::min(group.least_stride, x.stride(axis));
    }
    group.end_input = input, group.end_output = output;
    groups.push_back(group);
  }
  const auto fastest = std::ranges::min_element(groups, {}, &AxisGroup::least_stride);
  if (fastest->least_stride == 1) std::rotate(fastest, fastest + 1, groups.end());
  AxisOrder order;
  for (const AxisGroup& group : groups) {
    for (int64_t axis = group.first_output; axis < group.end_output; ++axis) order.push_back(axis);
  }
  const at::Tensor result = NewFloats(sizes, order);
  View to(x);
  to.data = result.mutable_data_ptr<float>();
  int64_t stride = 1;
  for (auto group = groups.rbegin(); group != groups.rend(); ++group) {
    for (int64_t axis = group->end_input; axis-- > group->first_input; stride *= x.size(axis))
      to.strides[axis] = stride;
  }
  return CopyOnce(result, to, View(x));
}

}  // namespace

at::Tensor Cat(Arguments arguments) { return Join(arguments, false); }

at::Tensor Stack(Arguments arguments) { return Join(arguments, true); }

at::Tensor Contiguous(Arguments arguments) {
  const at::Tensor& x = arguments[0].toTensor();
  return HasFloats(x) && !x.is_contiguous() && arguments[1].toMemoryFormat() == at::MemoryFormat::Contiguous
             ? Copied(x, RowMajor(x.dim()))
             : at::Tensor();
}

at::Tensor Clone(Arguments arguments) {
  const at::Tensor& x = arguments[0].toTensor();
  const auto format = arguments[1].toOptional<at::MemoryFormat>().value_or(at::MemoryFormat::Preserve);
  if (!HasFloats(x) || (format != at::MemoryFormat::Preserve && format != at::MemoryFormat::Contiguous)) return {};
  return Copied(x, format == at::MemoryFormat::Preserve ? OrderOf(x) : RowMajor(x.dim()));
}

at::Tensor Reshape(Arguments arguments) {
  const at::Tensor& x = arguments[0].toTensor();
  if (!HasFloats(x) || x.is_contiguous()) return {};
  return CopyToShape(x, at::infer_size_dv(arguments[1].toDimVector(), x.numel()));
}

at::Tensor Flatten(Arguments arguments) {
  const at::Tensor& x = arguments[0].toTensor();
  if (!HasFloats(x) || x.is_contiguous()) return {};
  const auto first = AxisOf(arguments[1].toInt(), x.dim()), last = AxisOf(arguments[2].toInt(), x.dim());
  if (!first || !last || *first >= *last) return {};
  at::DimVector sizes(x.sizes().slice(0, *first));
  sizes.push_back(c10::multiply_integers(x.sizes().slice(*first, *last - *first + 1)));
  sizes.append(x.sizes().begin() + *last + 1, x.sizes().end());
  return CopyToShape(x, sizes);
}

at::Tensor Roll(Arguments arguments) {
  constexpr size_t kMaxAxes = 3;
  const at::Tensor& x = arguments[0].toTensor();
  const at::DimVector shifts = arguments[1].toDimVector(), given = arguments[2].toDimVector();
  if (!HasFloats(x) || given.empty() || given.size() > kMaxAxes || given.size() != shifts.size()) return {};
  at::DimVector axes;
  for (const int64_t each : given) {
    const auto axis = AxisOf(each, x.dim());
    if (!axis || std::ranges::count(axes, *axis) > 0) return {};
    axes.push_back(*axis);
  }
  at::Tensor result = NewFloats(x.sizes(), OrderOf(x));
  Copies copies;
  // On each axis, a block is either the part that wraps around or the rest.
  for (int block = 0; block < 1 << axes.size(); ++block) {
    View to(result), from(x);
    for (size_t index = 0; index < axes.size(); ++index) {
      const int64_t axis = axes[index], size = x.size(axis), shift = (shifts[index] % size + size) % size;
      const bool wraps = block >> index & 1;
      to = to.Narrowed(axis, wraps ? 0 : shift, wraps ? shift : size - shift);
      from = from.Narrowed(axis, wraps ? size - shift : 0, to.sizes[axis]);
    }
    copies.Add(to, from);
  }
  std::move(copies).Run();
  return result;
}

at::Tensor Flip(Arguments arguments) {
  const at::Tensor& x = arguments[0].toTensor();
  if (!HasFloats(x)) return {};
  View from(x);
  at::DimVector seen;
  for (const int64_t each : arguments[1].toDimVector()) {
    const auto axis = AxisOf(each, x.dim());
    if (!axis || std::ranges::count(seen, *axis) > 0) return {};
    from = from.Flipped(seen.emplace_back(*axis));
  }
  const at::Tensor result = NewFloats(x.sizes(), OrderOf(x));
  return CopyOnce(result, View(result), from);
}

at::Tensor Repeat(Arguments arguments) {
  const at::Tensor& x = arguments[0].toTensor();
  at::DimVector sizes = arguments[1].toDimVector();
  if (!HasFloats(x) || std::ssize(sizes) != x.dim()) return {};
  for (int64_t axis = 0; axis < x.dim(); ++axis) {
    if (sizes[axis] < 1 || sizes[axis] > INT32_MAX || x.size(axis) > INT32_MAX) return {};
    sizes[axis] *= x.size(axis);
  }
  const at::Tensor result = NewFloats(sizes, OrderOf(x));
  View to(result), from(x);
  for (int64_t axis = x.dim(); axis-- > 0;) {
    to = to.Unflattened(axis, x.size(axis));
    from = from.Unsqueezed(axis).Expanded(axis, to.sizes[axis]);
  }
  return CopyOnce(result, to, from);
}

at::Tensor PixelShuffle(Arguments arguments) {
  const at::Tensor& x = arguments[0].toTensor();
  const int64_t factor = arguments[1].toInt();
  if (!HasFloats(x) || x.dim() != 4 || factor < 1 || factor > INT32_MAX || x.size(1) % (factor * factor) != 0)
    return {};
  const at::Tensor result =
      NewFloats({x.size(0), x.size(1) / factor / factor, x.size(2) * factor, x.size(3) * factor}, OrderOf(x));
  return CopyOnce(result, View(result).Unflattened(3, factor).Unflattened(2, factor),
                  View(x).Unflattened(1, factor).Unflattened(1, factor).Permuted({0, 1, 4, 2, 5, 3}));
}

}  // namespace ltn::own
