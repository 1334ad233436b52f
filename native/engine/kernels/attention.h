#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/kernels/shortcut.h"

namespace ltn {

// One step of attention that is spelled out, between its two products. The numbers are those of the node's inputs.
struct ScoreStep {
  enum Kind {
    kMultiply,
    kDivide,
    kAdd,
    // `operand` has the flags, and `filler` what the other scores become, or for kFill those.
    kKeep,
    kFill,
    // `operand` is a dtype, or a tensor of it.
    kConvert,
  };

  Kind kind;
  size_t operand;
  size_t filler = 0;
};

// Each takes the query, the key and the value first. With `tokens_first`, the result may lie as AttendOnCpu says.
//
// softmax(steps(query @ key), -1) @ value, whose key is transposed.
std::unique_ptr<Shortcut> SpelledAttention(std::vector<ScoreStep> steps, bool tokens_first);
// scaled_dot_product_attention on the CPU, with all its arguments. Its result lies as its query does.
std::unique_ptr<Shortcut> ScaledDotProductAttention();
// The same on a device, for a mask together with `enable_gqa`. Its result is row-major.
std::unique_ptr<Shortcut> AttentionWithFoldedHeads();

}  // namespace ltn
