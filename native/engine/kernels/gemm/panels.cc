#include "engine/kernels/gemm/panels.h"

#include <algorithm>
#include <functional>
#include <vector>

#include "engine/kernels/gemm/weight_memory.h"

namespace ltn {

Panels::Panels(at::IntArrayRef sizes, Layout layout, Encoding encoding)
    : sizes_(sizes.vec()),
      layout_(layout),
      encoding_(encoding),
      columns_(sizes[0] / layout.groups),
      padded_columns_(layout.is_table ? columns_ : RoundUp(columns_, ChosenKernels()->lanes)),
      depth_(c10::multiply_integers(sizes.slice(1))),
      column_words_(WordsInColumn(encoding, depth_)),
      memory_(NewWeightMemory({layout.groups, padded_columns_, column_words_}, at::kInt)),
      words_(static_cast<uint32_t*>(memory_.mutable_data_ptr())) {}

bool Panels::AreWorthMaking(const at::Tensor& weight, int64_t groups) {
  constexpr int64_t kFreePadding = 64 * 1024;
  if (ChosenKernels() == nullptr || !IsPlainFloat(weight) || weight.numel() == 0) return false;
  const int64_t columns = weight.size(0) / groups;
  return weight.numel() / columns * RoundUp(columns, ChosenKernels()->lanes) <= 2 * weight.numel() + kFreePadding;
}

bool Panels::Write(int64_t group, int64_t panel, const PlainPanel& plain) {
  const VectorKernels& kernels = *ChosenKernels();
  const int64_t first = panel * kernels.panel_width;
  uint32_t* to = WordsAt(group, first);
  if (!layout_.is_table) return kernels.encode(plain, encoding_, to);
  std::vector<uint32_t> words(column_words_ * plain.width);
  const bool is_exact = kernels.encode(plain, encoding_, words.data());
  for (int64_t column = 0; column < std::min(plain.width, columns_ - first); ++column) {
    for (int64_t word = 0; word < column_words_; ++word) *to++ = words[word * plain.width + column];
  }
  return is_exact;
}

// The columns are collected into a panel of one vector, so that the formats need only one decoder.
void Panels::Gather(int64_t total, std::function<int64_t(int64_t)> index_at, float* to) const {
  const int64_t lanes = ChosenKernels()->lanes;
  // The work estimate is high because each word of a column may lie in a different cache line.
  Launch(CeilDivide(total, lanes), lanes * depth_ * 4 * kWorkOfNumber, [=, this](int64_t next, int64_t end) {
    const VectorKernels& kernels = *ChosenKernels();
    std::vector<uint32_t> words(column_words_ * lanes);
    std::vector<float> weights(depth_ * lanes);
    for (; next < end; ++next) {
      const int64_t count = std::min(lanes, total - next * lanes);
      for (int64_t lane = 0; lane < count; ++lane) {
        const int64_t index = index_at(next * lanes + lane), column = index % columns_;
        const int64_t first = layout_.is_table ? column : column - column % kernels.panel_width;
        const int64_t width = layout_.is_table ? 1 : std::min(kernels.panel_width, padded_columns_ - first);
        const uint32_t* from = WordsAt(index / columns_, first) + column - first;
        for (int64_t word = 0; word < column_words_; ++word) words[word * lanes + lane] = from[word * width];
      }
      kernels.decode(words.data(), encoding_, lanes, 0, depth_, weights.data());
      kernels.transpose(weights.data(), lanes, depth_, count, to + next * lanes * depth_, depth_);
    }
  });
}

at::Tensor Panels::Unpack() const {
  at::Tensor weight = NewFloats(sizes_);
  Gather(sizes_[0], std::identity(), weight.mutable_data_ptr<float>());
  return weight;
}

}  // namespace ltn
