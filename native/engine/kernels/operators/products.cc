// Products of two matrices that are both computed in the call, so that the right one is packed as it is used.
#include <algorithm>

#include "engine/kernels/operators/operators.h"

namespace ltn::own {
namespace {

// Beyond this many multiplications for each matrix, LibTorch's blocking is the better.
constexpr double kMaxProductWork = 1 << 27;
constexpr int64_t kProductBlockRows = 192;

int64_t OffsetOfMatrix(const View& view, at::IntArrayRef batch, int64_t index) {
  int64_t offset = 0;
  for (int64_t axis = view.sizes.size() - 3, own = batch.size() - 1; axis >= 0; index /= batch[own--], --axis) {
    if (view.sizes[axis] > 1) offset += index % batch[own] * view.strides[axis];
  }
  return offset;
}

}  // namespace

at::Tensor Matmul(Arguments arguments) {
  const at::Tensor &given = arguments[0].toTensor(), &right = arguments[1].toTensor();
  if (!HasFloats(given) || !HasFloats(right) || given.dim() < 2 || right.dim() < 2 || given.size(-1) != right.size(-2))
    return {};
  const int64_t rows = given.size(-2), depth = given.size(-1), columns = right.size(-1);
  if (1.0 * rows * depth * columns > kMaxProductWork) return {};
  at::DimVector batch(std::max(given.dim(), right.dim()) - 2, 1);
  for (const at::Tensor* each : {&given, &right}) {
    for (int64_t back = 1; back + 2 <= each->dim(); ++back) {
      int64_t &size = batch.end()[-back], own = each->size(-2 - back);
      if (size != 1 && own != 1 && size != own) return {};
      size = std::max(size, own);
    }
  }
  at::DimVector sizes = batch;
  sizes.append({rows, columns});
  at::Tensor result = NewFloats(sizes);
  const at::Tensor left = given.stride(-1) == 1 ? given : Copied(given, RowMajor(given.dim()));
  const int64_t width = ChosenKernels()->panel_width, panels = CeilDivide(columns, width);
  const int64_t blocks = CeilDivide(rows, kProductBlockRows), matrices = result.numel() / rows / columns;
  Launch(matrices * blocks * panels, (rows / blocks + 2 * kWorkOfNumber) * (depth + kWorkOfNumber) * width,
         [=, a = View(left), b = View(right), output = result.mutable_data_ptr<float>()](int64_t item, int64_t end) {
           const VectorKernels& kernels = *ChosenKernels();
           const Scratch panel(depth * width);
           for (; item < end; ++item) {
             const int64_t matrix = item / panels / blocks, block = item / panels % blocks,
                           column = item % panels * width;
             const int64_t count = std::min(width, columns - column), padded = RoundUp(count, kernels.lanes);
             if (count < padded) std::fill_n(panel.data(), depth * padded, 0);
             const float* corner = b.data + OffsetOfMatrix(b, batch, matrix) + column * b.strides.back();
             kernels.copy({corner, b.strides.end()[-2], b.strides.back()}, depth, count, panel.data(), padded);
             const Rows from{a.data + OffsetOfMatrix(a, batch, matrix), rows, a.strides.end()[-2], depth};
             kernels.multiply({from, panel.data(), count, {output + matrix * rows * columns + column, columns}}, 0,
                              rows * block / blocks, rows * (block + 1) / blocks);
           }
         });
  return result;
}

at::Tensor Bmm(Arguments arguments) {
  const at::Tensor &left = arguments[0].toTensor(), &right = arguments[1].toTensor();
  const bool is_valid =
      HasFloats(left) && HasFloats(right) && left.dim() == 3 && right.dim() == 3 && left.size(0) == right.size(0);
  return is_valid ? Matmul(arguments) : at::Tensor();
}

}  // namespace ltn::own
