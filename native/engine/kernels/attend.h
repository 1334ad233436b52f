// Fused attention on the CPU, which holds only a few rows of the score matrix at a time.
#pragma once

#include <vector>

#include "engine/kernels/base/kernel_choice.h"

namespace ltn {

// One transformation of the scores: multiply by `factor`, add `terms`, then set them to `filler` where `flags` equals
// `flag`. Both tensors broadcast to the scores, and either may be undefined.
struct ScoreChange {
  double factor = 1;
  at::Tensor terms = {};
  at::Tensor flags = {};
  bool flag = true;
  double filler = 0;
};

struct Attention {
  // Each is [batch, heads, tokens, features]. The key and value may have fewer heads (grouped-query attention).
  at::Tensor query;
  at::Tensor key;
  at::Tensor value;
  c10::SmallVector<ScoreChange, 4> changes = {};
  bool is_causal = false;
  // The result for a fully masked query: NaN for softmax, and 0 for scaled_dot_product_attention.
  float if_masked = 0;
};

// Whether the sizes, dtypes and devices are consistent with each other.
bool IsWellFormed(const Attention& attention);

// Every tensor of numbers must satisfy IsPlainFloat. With `tokens_first`, the result's memory order is [batch, tokens,
// heads, features].
at::Tensor AttendOnCpu(Attention attention, bool tokens_first);

}  // namespace ltn
