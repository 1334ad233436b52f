#include <algorithm>

#include "engine/kernels/operators/operators.h"

namespace ltn::own {
namespace {

enum class Reduction { kSum, kMean, kLargest };

// A dense tensor as [outer, length, inner], of which the middle axis is reduced.
struct Reduced {
  const float* data;
  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
};

// Reduces each block of rows, so that `output` is [outer, blocks, inner].
void ReduceBlocks(const Reduced& from, int64_t block, bool is_largest, float divisor, float* output) {
  constexpr int64_t kStrip = 256;
  const int64_t blocks = CeilDivide(from.length, block), strips = CeilDivide(from.inner, kStrip);
  LaunchEach(from.outer * blocks * strips, block * std::min(from.inner, kStrip) * kWorkOfNumber / 2, [=](int64_t item) {
    const int64_t part = item / strips, row = part % blocks * block, column = item % strips * kStrip;
    const Patch patch{from.data + (part / blocks * from.length + row) * from.inner + column,
                      1,
                      0,
                      std::min(block, from.length - row),
                      from.inner,
                      std::min(kStrip, from.inner - column)};
    float* to = output + part * from.inner + column;
    is_largest ? ChosenKernels()->max_of_patch(patch, to) : ChosenKernels()->sum_of_patch(patch, divisor, to);
  });
}

// A long axis is reduced in two steps, so that the threads can share it. The blocks never depend on the threads.
void ReduceRows(const Reduced& from, bool is_largest, float divisor, float* output) {
  constexpr int64_t kBlockRows = 128;
  if (from.length <= kBlockRows) return ReduceBlocks(from, from.length, is_largest, divisor, output);
  const int64_t blocks = CeilDivide(from.length, kBlockRows);
  const at::Tensor partial = NewFloats({from.outer, blocks, from.inner});
  ReduceBlocks(from, CeilDivide(from.length, blocks), is_largest, 1, partial.mutable_data_ptr<float>());
  ReduceRows({FloatsOf(partial), from.outer, blocks, from.inner}, is_largest, divisor, output);
}

at::Tensor Reduce(const at::Tensor& x, at::IntArrayRef axes, bool keeps_axes, Reduction kind) {
  // LibTorch splits a longer row among the threads.
  constexpr int64_t kMaxRow = 1 << 16;
  if (!HasFloats(x) || axes.empty()) return {};
  const AxisOrder order = OrderOf(x);
  if (!IsInOrder(x, order)) return {};
  at::DimVector sizes(x.sizes()), is_reduced(x.dim(), false);
  for (const int64_t each : axes) {
    const auto axis = AxisOf(each, x.dim());
    if (!axis || std::exchange(is_reduced[*axis], true)) return {};
    sizes[*axis] = 1;
  }
  Reduced from{FloatsOf(x)};
  for (const int64_t axis : order) {
    if (is_reduced[axis] && x.size(axis) > 1 && from.inner > 1) return {};
    (is_reduced[axis] ? from.length : from.length > 1 ? from.inner : from.outer) *= x.size(axis);
  }
  if (from.length == 1) from = {from.data, 1, 1, from.outer};
  if (from.inner == 1 && (kind == Reduction::kLargest || from.length > kMaxRow)) return {};
  at::Tensor result = NewFloats(sizes, order);
  float* output = result.mutable_data_ptr<float>();
  const float divisor = kind == Reduction::kMean ? from.length : 1;
  if (from.inner > 1) {
    ReduceRows(from, kind == Reduction::kLargest, divisor, output);
  } else {
    LaunchEach(from.outer, (from.length + 32) * kWorkOfNumber / 2, [=](int64_t row) {
      output[row] = ChosenKernels()->sum_of_row(from.data + row * from.length, from.length) / divisor;
    });
  }
  at::DimVector strides(result.strides());
  for (int64_t axis = x.dim(); !keeps_axes && axis-- > 0;) {
    if (is_reduced[axis]) sizes.erase(sizes.begin() + axis), strides.erase(strides.begin() + axis);
  }
  result.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides);
  return result;
}

// The arguments are the input, the axes, whether to keep them, and perhaps a dtype.
at::Tensor Reduce(Arguments arguments, Reduction kind) {
  if (arguments[1].isNone() || (arguments.size() > 3 && !arguments[3].isNone())) return {};
  return Reduce(arguments[0].toTensor(), arguments[1].toDimVector(), arguments[2].toBool(), kind);
}

}  // namespace

at::Tensor Sum(Arguments arguments) { return Reduce(arguments, Reduction::kSum); }

at::Tensor Mean(Arguments arguments) { return Reduce(arguments, Reduction::kMean); }

at::Tensor Largest(Arguments arguments) { return Reduce(arguments, Reduction::kLargest); }

at::Tensor MeanOfPixels(const at::Tensor& images) {
  return Reduce(images, at::IntArrayRef(RowMajor(images.dim())).slice(2), true, Reduction::kMean);
}

at::Tensor Softmax(Arguments arguments) {
  const at::Tensor& x = arguments[0].toTensor();
  if (!HasFloats(x) || arguments[2].toOptional<at::ScalarType>().value_or(at::kFloat) != at::kFloat) return {};
  const auto axis = AxisOf(arguments[1].toInt(), x.dim());
  const AxisOrder order = OrderOf(x);
  if (!axis || x.stride(*axis) != 1 || x.size(*axis) == 1 || !IsInOrder(x, order)) return {};
  at::Tensor result = NewFloats(x.sizes(), order);
  const int64_t length = x.size(*axis);
  LaunchEach(x.numel() / length, (length + 32) * 3 * kWorkOfNumber,
             [length, from = FloatsOf(x), to = result.mutable_data_ptr<float>()](int64_t row) {
               ChosenKernels()->softmax(from + row * length, length, NAN, to + row * length);
             });
  return result;
}

}  // namespace ltn::own
