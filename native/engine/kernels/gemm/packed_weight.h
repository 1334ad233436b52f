#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/kernels/gemm/panels.h"
#include "engine/weights/absent.h"

namespace ltn {

// The panels of a model's weight, shared by all the layers and methods that use the same weight.
class PackedWeight : public Panels, public WeightSource {
 public:
  // Packs the weight as PackPanels does, unless that has been done, whatever `quantize` was then. A table reuses the
  // panels that a product has made of the same weight.
  static std::shared_ptr<const PackedWeight> Of(const at::Tensor& weight, Layout layout = {},
                                                std::optional<WeightFormat> quantize = std::nullopt);
  // A packed weight that covers all of this storage, and so can be its source. Null if there is none.
  static std::shared_ptr<const PackedWeight> Covering(const c10::Storage& storage);

  PackedWeight(Panels panels, const at::Tensor& weight);

  void Fill(const at::Tensor& bytes) const override;

 private:
  static std::vector<std::shared_ptr<const PackedWeight>> MadeFrom(const c10::Storage& storage);

  // The reference is weak because an absent storage owns its source. It keeps the storage's address from being reused.
  const c10::weak_intrusive_ptr<c10::StorageImpl> storage_;
  const at::TensorGeometry geometry_;
  const bool covers_storage_;
};

}  // namespace ltn
