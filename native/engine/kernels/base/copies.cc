#include "engine/kernels/base/copies.h"

#include <algorithm>
#include <utility>

namespace ltn {
namespace {

constexpr int64_t kBlockNumbers = 2048;
// The sides of a transposed block are whole vectors, and its rows are a few cache lines long.
constexpr int64_t kTransposedStep = 16;
constexpr int64_t kTransposedColumns = 64;

}  // namespace

void Copies::Add(const View& to, const View& from) { Add(to, from.data, from.strides, 0); }

void Copies::Fill(const View& to, float value) { Add(to, nullptr, std::vector<int64_t>(to.sizes.size()), value); }

void Copies::Add(const View& to, const float* from, at::IntArrayRef from_strides, float value) {
  c10::SmallVector<Axis, 6> all;
  for (size_t axis = 0; axis < to.sizes.size(); ++axis) {
    if (to.sizes[axis] == 0) return;
    if (to.sizes[axis] > 1) all.push_back({to.sizes[axis], to.strides[axis], from_strides[axis]});
  }
  std::ranges::sort(all, std::greater(), &Axis::to);
  c10::SmallVector<Axis, 4> axes;
  for (const Axis& axis : all) {
    const bool continues =
        !axes.empty() && axes.back().to == axis.to * axis.size && axes.back().from == axis.from * axis.size;
    continues ? void(axes.back() = {axes.back().size * axis.size, axis.to, axis.from}) : axes.push_back(axis);
  }
  // The columns are adjacent in the destination. A lone column has no stride, and -1 picks the plain loop for it.
  const Axis columns = !axes.empty() && axes.back().to == 1 ? axes.pop_back_val() : Axis{1, 1, -1};
  const auto dense = std::ranges::find(axes, 1, &Axis::from);
  const bool transposes = columns.from != 0 && columns.from != 1 && dense != axes.end();
  if (transposes) std::rotate(dense, dense + 1, axes.end());
  const Axis rows = axes.empty() ? Axis{1, 0, 0} : axes.pop_back_val();
  const int64_t step = transposes ? kTransposedStep : 1;
  const int64_t wide =
      std::min(columns.size,
               transposes ? std::max(kTransposedColumns, RoundUp(kBlockNumbers / rows.size, step)) : kBlockNumbers);
  const int64_t high = std::min(rows.size, RoundUp(CeilDivide(kBlockNumbers, wide), step));
  // The threads split the longer side of a transposition, which in an image is its pixels.
  const bool has_columns_last = !transposes || rows.size >= columns.size;
  axes.push_back({CeilDivide(rows.size, high), rows.to * high, rows.from * high});
  axes.insert(axes.end() - !has_columns_last, {CeilDivide(columns.size, wide), wide, columns.from * wide});
  int64_t count = 1;
  for (const Axis& axis : axes) count *= axis.size;
  copies_.push_back({to.data, from, value, rows, columns, high, wide, std::move(axes), has_columns_last, count});
  numbers_ += c10::multiply_integers(to.sizes) * (transposes ? 2 : 1);
}

void Copies::Blocks::Copy(int64_t first, int64_t end) const {
  const auto copy = ChosenKernels()->copy;
  at::DimVector place(axes.size(), 0);
  int64_t to_offset = 0, from_offset = 0;
  for (int64_t axis = axes.size() - 1, rest = first; rest > 0; rest /= axes[axis--].size) {
    place[axis] = rest % axes[axis].size;
    to_offset += place[axis] * axes[axis].to, from_offset += place[axis] * axes[axis].from;
  }
  const int64_t &row = place.end()[has_columns_last ? -2 : -1], &column = place.end()[has_columns_last ? -1 : -2];
  for (; first < end; ++first) {
    copy({from != nullptr ? from + from_offset : &value, rows.from, columns.from},
         std::min(rows_in_block, rows.size - row * rows_in_block),
         std::min(columns_in_block, columns.size - column * columns_in_block), to + to_offset, rows.to);
    for (int64_t axis = axes.size() - 1; axis >= 0; place[axis--] = 0) {
      to_offset += axes[axis].to, from_offset += axes[axis].from;
      if (++place[axis] < axes[axis].size) break;
      to_offset -= axes[axis].size * axes[axis].to, from_offset -= axes[axis].size * axes[axis].from;
    }
  }
}

// An item is the same fraction of every copy. Copies that write one tensor then give a thread one part of it.
void Copies::Run() && {
  constexpr int64_t kMaxItems = 4096;
  const int64_t items = std::min(CeilDivide(numbers_, kBlockNumbers), kMaxItems);
  if (items == 0) return;
  Launch(items, numbers_ / items * kWorkOfNumber, [items, copies = std::move(copies_)](int64_t first, int64_t end) {
    for (const Blocks& blocks : copies) {
      end - first == items ? blocks.Copy(0, blocks.count)
                           : blocks.Copy(blocks.count * first / items, blocks.count * end / items);
    }
  });
}

at::Tensor Copied(const at::Tensor& tensor, const AxisOrder& order) {
  at::Tensor result = NewFloats(tensor.sizes(), order);
  Copies copies;
  copies.Add(View(result), View(tensor));
  std::move(copies).Run();
  return result;
}

at::Tensor InOrder(const at::Tensor& tensor, const AxisOrder& order) {
  return IsInOrder(tensor, order) ? tensor : Copied(tensor, order);
}

at::Tensor Contiguous(const at::Tensor& tensor) {
  if (ChosenKernels() == nullptr || !IsPlainFloat(tensor) || tensor.is_contiguous()) return tensor.contiguous();
  return Copied(tensor, RowMajor(tensor.dim()));
}

StridedMatrix AsMatrix(const at::Tensor& tensor, const AxisOrder& order) {
  const int64_t columns = tensor.size(order.back());
  bool is_even = columns == 1 || tensor.stride(order.back()) == 1;
  int64_t stride = columns, rows = 1;
  for (auto axis = order.rbegin() + 1; axis != order.rend(); rows *= tensor.size(*axis++)) {
    if (tensor.size(*axis) == 1) continue;
    if (rows == 1) stride = tensor.stride(*axis);
    is_even &= tensor.stride(*axis) == rows * stride;
  }
  return is_even ? StridedMatrix{tensor, stride} : StridedMatrix{Copied(tensor, order), columns};
}

at::Tensor Padded(const at::Tensor& tensor, at::IntArrayRef before, at::IntArrayRef after, float value,
                  const AxisOrder& order) {
  at::DimVector sizes(tensor.sizes());
  for (size_t axis = 0; axis < sizes.size(); ++axis) sizes[axis] += before[axis] + after[axis];
  at::Tensor result = NewFloats(sizes, order);
  Copies copies;
  View inside(result);
  for (const int64_t axis : order) {
    if (before[axis] == 0 && after[axis] == 0) continue;
    copies.Fill(inside.Narrowed(axis, 0, before[axis]), value);
    copies.Fill(inside.Narrowed(axis, sizes[axis] - after[axis], after[axis]), value);
    inside = inside.Narrowed(axis, before[axis], tensor.size(axis));
  }
  copies.Add(inside, View(tensor));
  std::move(copies).Run();
  return result;
}

}  // namespace ltn
