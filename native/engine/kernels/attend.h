// Attention on the CPU, which never holds more than a few rows of scores.
#pragma once

#include <vector>

#include "engine/kernels/gemm/kernel_choice.h"

namespace ltn {

// One change to the scores: they are multiplied by `factor`, `terms` are added, and where `flags` equal `flag` they
// become `filler`. Either tensor may be undefined, and each can be broadcast to the scores.
struct ScoreChange {
  double factor = 1;
  at::Tensor terms = {};
  at::Tensor flags = {};
  bool flag = true;
  double filler = 0;
};

struct Attention {
  // Of batch, heads, tokens and features. Key and value may have a fraction of the heads.
  at::Tensor query;
  at::Tensor key;
  at::Tensor value;
  c10::SmallVector<ScoreChange, 4> changes = {};
  bool is_causal = false;
  // For a query that may attend to nothing, softmax gives NaN, and scaled_dot_product_attention 0.
  float if_masked = 0;
};

// Whether the sizes and dtypes fit together, on whatever device.
bool IsWellFormed(const Attention& attention);

// For plain floats. With `tokens_first`, the result lies in memory as its transpose of axes 1 and 2 would.
at::Tensor AttendOnCpu(Attention attention, bool tokens_first);

}  // namespace ltn
