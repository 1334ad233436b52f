#pragma once

#include <memory>
#include <vector>

#include "engine/kernels/gemm/kernel_choice.h"

namespace ltn {

// The right-hand matrix of a product, one for each group, packed in the layout that `Product` describes.
class Panels {
 public:
  // As in a linear layer's weight, axis 0 indexes the columns, group after group. The other axes form the depth.
  explicit Panels(const at::Tensor& weight, int64_t groups = 1);

  // Whether the weight can be packed. False if it has so few columns that padding would multiply its size.
  static bool AreWorthMaking(const at::Tensor& weight, int64_t groups = 1);

  const float* data(int64_t group = 0) const { return packed_.const_data_ptr<float>() + group * packed_.stride(0); }
  // The number of columns, and of panels, in one group.
  int64_t columns() const { return columns_; }
  int64_t count() const { return CeilDivide(columns_, ChosenKernels()->panel_width); }
  int64_t depth() const { return depth_; }

  // A row-major copy of the weight.
  at::Tensor Unpack() const;
  void CopyColumn(int64_t column, float* to) const;

 private:
  // Calls move(first weight row, row count, panel, panel width) for each panel.
  template <class Move>
  void ForEachPanel(float* weight, const Move& move) const;

  const std::vector<int64_t> sizes_;
  const int64_t columns_;
  const int64_t depth_;
  const at::Tensor packed_;
};

// The panels of a model's weight, shared by all the layers and methods that use the same weight.
class PackedWeight : public Panels {
 public:
  static std::shared_ptr<const PackedWeight> Of(const at::Tensor& weight, int64_t groups = 1);
  // Returns null unless a layer has already packed the weight.
  static std::shared_ptr<const PackedWeight> Existing(const at::Tensor& weight);
  // All the packed weights that were made from this storage. Each holds one reference to the storage.
  static std::vector<std::shared_ptr<const PackedWeight>> MadeFrom(const c10::Storage& storage);

  PackedWeight(const at::Tensor& weight, int64_t groups);

  // Whether the weight fills its whole storage. If so, `Restore` can rebuild the storage's contents from the panels.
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
