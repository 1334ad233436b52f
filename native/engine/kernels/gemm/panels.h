#pragma once

#include <memory>
#include <vector>

#include "engine/kernels/gemm/kernel_choice.h"

namespace ltn {

// Right matrices of products, laid out as `Product` wants them.
class Panels {
 public:
  // As in a linear layer's weight, the first axis counts the columns: those of each group in turn. The others are the
  // depth.
  explicit Panels(const at::Tensor& weight, int64_t groups = 1);

  // False where a few columns would be padded to many times their size.
  static bool AreWorthMaking(const at::Tensor& weight, int64_t groups = 1);

  const float* data(int64_t group = 0) const { return packed_.const_data_ptr<float>() + group * packed_.stride(0); }
  // Of one group.
  int64_t columns() const { return columns_; }
  int64_t count() const { return CeilDivide(columns_, ChosenKernels()->panel_width); }
  int64_t depth() const { return depth_; }

  // A row-major copy of the weight.
  at::Tensor Unpack() const;
  void CopyColumn(int64_t column, float* to) const;

 private:
  // Calls move(rows of the weight, their number, the panel, its width) for each panel.
  template <class Move>
  void ForEachPanel(float* weight, const Move& move) const;

  const std::vector<int64_t> sizes_;
  const int64_t columns_;
  const int64_t depth_;
  const at::Tensor packed_;
};

// The panels of a model's weight. Layers and methods that have the same weight share them.
class PackedWeight : public Panels {
 public:
  static std::shared_ptr<const PackedWeight> Of(const at::Tensor& weight, int64_t groups = 1);
  // Null unless a layer has packed it already.
  static std::shared_ptr<const PackedWeight> Existing(const at::Tensor& weight);
  // All that were made from this memory. Each holds one reference to it.
  static std::vector<std::shared_ptr<const PackedWeight>> MadeFrom(const c10::Storage& storage);

  PackedWeight(const at::Tensor& weight, int64_t groups);

  // Whether the weight is all of its storage, which `Restore` can then fill again.
  bool IsWholeStorage() const { return is_whole_storage_; }
  void Restore() const;

 private:
  bool IsOf(const at::Tensor& weight, int64_t groups) const;

  const c10::Storage storage_;
  const at::TensorGeometry geometry_;
  const int64_t groups_;
  const bool is_whole_storage_;
};

}  // namespace ltn
