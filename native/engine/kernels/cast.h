#pragma once

#include "engine/base/torch.h"

namespace ltn {

// How the operator `libtorch_node::cast` makes the floating-point tensors among its inputs agree.
enum class CastRule : int64_t {
  // If they differ, all become the model's dtype.
  kToModel,
  // If they differ, all become float32, or float64 if one of them is.
  kToWidest,
  // Half precision becomes float32.
  kToFloat32,
  // They become what the first is.
  kToFirst,
  // The same for an attention mask, which stays float32 where the device can take that.
  kMaskToFirst,
};

// Its inputs are tensors, optional ones and lists of them, then the rule and the model's dtype. It has an output for
// each of the former.
void RunCast(torch::jit::Stack& stack);

// The largest finite number of a floating-point dtype, and the smallest positive one at full precision.
double LargestOf(at::ScalarType dtype);
double SmallestOf(at::ScalarType dtype);

}  // namespace ltn
