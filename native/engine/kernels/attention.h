#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/kernels/base/fused_kernel.h"

namespace ltn {

// One operator between the two matrix products of attention that a model writes out step by step. `operand` and
// `filler` are indices into the fused node's inputs.
struct ScoreStep {
  enum Kind {
    kMultiply,
    kDivide,
    kAdd,
    // `operand` is a boolean mask. kKeep sets the scores to `filler` where the mask is false, and kFill where it is
    // true.
    kKeep,
    kFill,
    // `operand` is a dtype, or a tensor that has the dtype.
    kConvert,
  };

  Kind kind;
  size_t operand;
  size_t filler = 0;
};

// The first three inputs of each kernel below are the query, the key and the value.
//
// softmax(steps(query @ key), -1) @ value, where the key is already transposed. AttendOnCpu explains `tokens_first`.
std::unique_ptr<FusedKernel> DecomposedAttention(std::vector<ScoreStep> steps, bool tokens_first);
// scaled_dot_product_attention on the CPU, with all its arguments. The result has the query's memory order.
std::unique_ptr<FusedKernel> ScaledDotProductAttention();
// scaled_dot_product_attention on a device, for a mask combined with `enable_gqa`. The result is row-major.
std::unique_ptr<FusedKernel> AttentionWithFoldedHeads();

}  // namespace ltn
