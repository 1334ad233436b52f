// Fused kernels for the row-wise operations of transformers.
#pragma once

#include <memory>

#include "engine/kernels/base/fused_kernel.h"

namespace ltn {

// Layer norm (if `centres`) or RMS norm, over the last axis of the first input.
struct Normalization {
  bool centres;
  float epsilon;
  // The required length of a row, or zero for any length.
  int64_t length;
  // Vectors of that length, or undefined.
  at::Tensor gain;
  at::Tensor offset;
};
std::unique_ptr<FusedKernel> FusedNormalization(Normalization normalization);

// A rotary embedding, x * cos + cat(-x[a:b], x[c:d]) * sin. The inputs are x, cos and sin, then the axis, start and end
// of each slice, and last the axis of the cat.
std::unique_ptr<FusedKernel> FusedRotaryEmbedding();

}  // namespace ltn
