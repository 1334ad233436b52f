#include "engine/kernels/elementwise/tile_loop.h"

#include <algorithm>
#include <utility>

namespace ltn {
namespace {

constexpr int64_t kMaxTile = 512;
// The tiles of all slots together, which is half of a first-level cache.
constexpr int64_t kRoom = 4096;
constexpr int64_t kWidestVector = 16;
// A function such as SiLU costs about this many copies of its operand.
constexpr int64_t kCopiesOfFunction = 2;

float ReadNumber(const void* data, at::ScalarType dtype) {
  if (dtype == at::kDouble) return static_cast<float>(*static_cast<const double*>(data));
  if (dtype == at::kLong) return static_cast<float>(*static_cast<const int64_t*>(data));
  return dtype == at::kBool ? *static_cast<const uint8_t*>(data) : *static_cast<const float*>(data);
}

void CopyFlags(const uint8_t* from, int64_t row_stride, int64_t column_stride, int64_t rows, int64_t columns,
               float* to) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) *to++ = from[row * row_stride + column * column_stride];
  }
}

}  // namespace

TileLoop::TileLoop(const at::Tensor& output, AxisOrder order)
    : output_(output.mutable_data_ptr<float>()), order_(std::move(order)) {
  for (const int64_t axis : order_) sizes_.push_back(output.size(axis));
  slots_.reserve(4);
}

int TileLoop::AddSource(const at::Tensor& tensor) {
  Slot slot{Term::kTensor, tensor.const_data_ptr(), tensor.scalar_type()};
  for (const int64_t axis : order_) {
    const int64_t own = axis + tensor.dim() - order_.size();
    slot.strides.push_back(own >= 0 && tensor.size(own) > 1 ? tensor.stride(own) : 0);
  }
  slot.repeats = std::ranges::all_of(slot.strides, [](int64_t stride) { return stride == 0; });
  slots_.push_back(std::move(slot));
  return slots_.size() - 1;
}

int TileLoop::AddNumber(float number) {
  slots_.push_back({.kind = Term::kNumber, .repeats = true, .number = number});
  return slots_.size() - 1;
}

int TileLoop::AddStep(const Term& term, std::array<int, 3> operands) {
  slots_.push_back(
      {.kind = term.kind, .operands = operands, .activation = term.activation, .arithmetic = term.arithmetic});
  return slots_.size() - 1;
}

// Drops the axes of size 1, and joins two neighbours that are one run in every source.
void TileLoop::MergeAxes() {
  const auto erase = [&](size_t axis) {
    sizes_.erase(sizes_.begin() + axis);
    for (Slot& slot : slots_) {
      if (slot.kind == Term::kTensor) slot.strides.erase(slot.strides.begin() + axis);
    }
  };
  for (size_t axis = sizes_.size(); axis-- > 0;) {
    const auto continues = [&](const Slot& slot) {
      return slot.kind != Term::kTensor || slot.strides[axis] == slot.strides[axis + 1] * sizes_[axis + 1];
    };
    if (sizes_[axis] > 1 && (axis + 1 == sizes_.size() || !std::ranges::all_of(slots_, continues))) continue;
    if (sizes_[axis] > 1) sizes_[axis + 1] *= sizes_[axis];
    erase(axis);
  }
  while (sizes_.size() < 2) {
    sizes_.insert(sizes_.begin(), 1);
    for (Slot& slot : slots_) slot.strides.insert(slot.strides.begin(), 0);
  }
}

void TileLoop::Run() && {
  MergeAxes();
  const int64_t rows = sizes_.end()[-2], columns = sizes_.back();
  const int64_t tile = std::min<int64_t>(kMaxTile, kRoom / slots_.size() / kWidestVector * kWidestVector);
  tile_columns_ = std::min(columns, tile);
  tile_rows_ = std::min(rows, tile / tile_columns_);
  int64_t copies = 0;
  for (const Slot& slot : slots_)
    copies += slot.repeats ? 0 : slot.activation.kind > Activation::kLeakyRelu ? 2 * kCopiesOfFunction : 1;
  const int64_t tiles = c10::multiply_integers(sizes_) / rows / columns * CeilDivide(rows, tile_rows_) *
                        CeilDivide(columns, tile_columns_);
  const int64_t work = tile_rows_ * tile_columns_ * copies * kWorkOfNumber / 2;
  Launch(tiles, work, [loop = std::move(*this)](int64_t first, int64_t end) { loop.RunTiles(first, end); });
}

void TileLoop::RunTiles(int64_t first, int64_t end) const {
  const VectorKernels& kernels = *ChosenKernels();
  const int64_t rank = sizes_.size(), rows = sizes_[rank - 2], columns = sizes_[rank - 1];
  const int64_t tile = RoundUp(tile_rows_ * tile_columns_, kWidestVector);
  alignas(64) float room[kRoom];
  std::array<Numbers, kMaxTerms> values;
  // The offset and the count of the numbers that a source has in its tile. A broadcast one need not be fetched again.
  std::array<std::array<int64_t, 2>, kMaxTerms> fetched;
  for (size_t index = 0; index < slots_.size(); ++index) {
    const Slot& slot = slots_[index];
    values[index] = {room + index * tile, slot.repeats};
    fetched[index] = {0, 0};
    if (slot.repeats)
      std::fill_n(room + index * tile, kWidestVector,
                  slot.data != nullptr ? ReadNumber(slot.data, slot.dtype) : slot.number);
  }
  // The tile's first element, on each axis.
  at::DimVector place(rank, 0);
  const auto step_of = [&](int64_t axis) {
    return axis == rank - 1 ? tile_columns_ : axis == rank - 2 ? tile_rows_ : 1;
  };
  for (int64_t axis = rank - 1, rest = first; rest > 0; --axis) {
    const int64_t steps = CeilDivide(sizes_[axis], step_of(axis));
    place[axis] = rest % steps * step_of(axis);
    rest /= steps;
  }
  int64_t done = 0;
  for (int64_t axis = 0; axis < rank; ++axis) done = done * sizes_[axis] + place[axis];
  for (; first < end; ++first) {
    const int64_t high = std::min(tile_rows_, rows - place[rank - 2]);
    const int64_t wide = std::min(tile_columns_, columns - place[rank - 1]), count = high * wide;
    for (size_t index = 0; index < slots_.size(); ++index) {
      const Slot& slot = slots_[index];
      float* to = index + 1 == slots_.size() ? output_ + done : room + index * tile;
      const auto operand = [&](int which) { return values[slot.operands[which]]; };
      if (slot.kind == Term::kCombine) {
        kernels.combine(slot.arithmetic, operand(0), operand(1), count, to);
      } else if (slot.kind == Term::kChoose) {
        kernels.choose(operand(0), operand(1), operand(2), count, to);
      } else if (slot.kind == Term::kMap) {
        if (operand(0).repeats) std::fill_n(to, count, *operand(0).data);
        kernels.map(slot.activation, operand(0).repeats ? to : operand(0).data, count, to);
      } else if (!slot.repeats) {
        int64_t offset = 0;
        for (int64_t axis = 0; axis < rank; ++axis) offset += place[axis] * slot.strides[axis];
        const int64_t row_stride = slot.strides[rank - 2], column_stride = slot.strides[rank - 1];
        const bool is_dense = slot.dtype == at::kFloat && column_stride == 1 && (high == 1 || row_stride == wide);
        values[index].data = is_dense ? static_cast<const float*>(slot.data) + offset : to;
        if (is_dense || std::exchange(fetched[index], {offset, count}) == std::array{offset, count}) continue;
        slot.dtype == at::kFloat
            ? kernels.copy({static_cast<const float*>(slot.data) + offset, row_stride, column_stride}, high, wide, to,
                           wide)
            : CopyFlags(static_cast<const uint8_t*>(slot.data) + offset, row_stride, column_stride, high, wide, to);
      }
    }
    done += count;
    for (int64_t axis = rank - 1; axis >= 0 && (place[axis] += step_of(axis)) >= sizes_[axis]; --axis) place[axis] = 0;
  }
}

}  // namespace ltn
