// Several elementwise operators as one loop. The loop works on a tile of numbers at a time, so that the values between
// the operators stay in the first-level cache.
#pragma once

#include <array>
#include <vector>

#include "engine/kernels/base/views.h"

namespace ltn {

struct Term {
  enum Kind {
    // The input at `input`: a tensor or a number.
    kInput,
    kNumber,
    kTensor,
    // A vector in `tensor`, which lies along axis 1 of operand 0.
    kPerChannel,
    // The VectorKernels of these names, on one, two and three operands.
    kMap,
    kCombine,
    kChoose,
  };

  Kind kind;
  // Earlier terms, or -1.
  std::array<int, 3> operands = {-1, -1, -1};
  Activation activation = {};
  Arithmetic arithmetic = {};
  size_t input = 0;
  float number = 0;
  at::Tensor tensor = {};
  // An operator that works in place cannot broadcast its target, which is this term.
  int has_sizes_of = -1;

  bool is_computed() const { return kind >= kMap; }
};

// The last term is the result.
using Formula = std::vector<Term>;
constexpr size_t kMaxTerms = 64;

// Broadcasts as PyTorch does. Returns an undefined tensor unless PyTorch would compute every term in float32. The
// result has the layout of a largest input, and takes over its memory if nothing else refers to that.
at::Tensor Evaluate(const Formula& formula, c10::ArrayRef<c10::IValue> inputs);

}  // namespace ltn
