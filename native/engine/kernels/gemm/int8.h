// Matrix products in int8. Each weight column and each input row has its own scale, so a row's result never depends on
// the other rows in its batch.
#pragma once

#include <vector>

#include "engine/kernels/gemm/kernel_choice.h"

namespace ltn {

class Int8Rows {
 public:
  Int8Rows(const float* rows, int64_t count, int64_t depth);

 private:
  friend class Int8Panels;
  at::Tensor bytes_;
  std::vector<RowScale> scales_;
};

class Int8Panels {
 public:
  // Quantizes and packs a linear layer's weight.
  explicit Int8Panels(const at::Tensor& weight);

  static bool CanHold(const at::Tensor& weight);

  // The quantization scale of each column. The caller must include it in the destination's `scale`.
  const at::Tensor& steps() const { return steps_; }
  Int8Product Times(const Int8Rows& rows, const Destination& to) const;

 private:
  at::Tensor packed_;
  at::Tensor column_sums_;
  at::Tensor steps_;
};

}  // namespace ltn
