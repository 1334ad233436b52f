#include "engine/weights/compact.h"

#include <algorithm>

namespace ltn {

WeightRows CompactWeight::RowsFrom(int64_t first, int64_t end) const {
  at::Tensor rows = ReadRows(numbers, first, end).numbers;
  if (rows.is_floating_point()) return {rows};
  if (has_nibbles) {
    rows = rows.unflatten(1, {groups, -1});
    rows = at::cat({rows.bitwise_and(15), rows.bitwise_right_shift(4)}, 2).flatten(1);
  }
  const auto for_groups = [&](const at::Tensor& part, double otherwise) {
    const at::Tensor given = !part.defined()     ? at::full({}, otherwise, rows.options().dtype(at::kFloat))
                             : part.numel() == 1 ? (Restore(part), part.view(at::IntArrayRef()).to(rows.device()))
                                                 : ReadRows(part.view({sizes[0], groups}), first, end).numbers;
    return given.to(at::kFloat).expand({end - first, groups});
  };
  return {rows, for_groups(scales, 1), for_groups(zeros, 0), may_round_inputs};
}

void CompactWeight::ExpandInto(const at::Tensor& weight) const {
  // Pieces keep the intermediate results small.
  constexpr int64_t kPieceNumbers = 4 << 20;
  const at::Tensor matrix = weight.view({sizes[0], -1});
  const int64_t piece = std::max<int64_t>(kPieceNumbers / matrix.size(1), 1);
  for (int64_t first = 0; first < sizes[0]; first += piece)
    matrix.slice(0, first, first + piece).copy_(RowsFrom(first, std::min(first + piece, sizes[0])).Dequantized());
}

at::Tensor CompactWeight::Expanded() const {
  at::Tensor weight = at::empty(sizes, numbers.options().dtype(at::kFloat));
  ExpandInto(weight);
  return weight;
}

void CompactWeight::Fill(const at::Tensor& bytes) const { ExpandInto(bytes.view(at::kFloat)); }

std::optional<WeightRows> CompactWeight::Read(const at::Tensor& weight, int64_t first, int64_t end) const {
  return weight.size(0) == sizes[0] ? std::optional(RowsFrom(first, end)) : std::nullopt;
}

}  // namespace ltn
