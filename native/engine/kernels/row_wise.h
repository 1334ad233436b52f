// Shortcuts for what transformers do to each row of a tensor.
#pragma once

#include <memory>

#include "engine/kernels/shortcut.h"

namespace ltn {

// Layer norm or RMS norm over the last axis of its first input.
struct Normalization {
  bool centres;
  float epsilon;
  // Zero for any.
  int64_t length;
  // Vectors of that length, or undefined.
  at::Tensor gain;
  at::Tensor offset;
};
std::unique_ptr<Shortcut> NormalizationShortcut(Normalization normalization);

// A rotary embedding, x * cos + cat(-x[a:b], x[c:d]) * sin. Its inputs are x, cos and sin, and then the axis, start and
// end of each slice and the axis of the cat.
std::unique_ptr<Shortcut> RotationShortcut();

}  // namespace ltn
