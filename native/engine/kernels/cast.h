#pragma once

#include "engine/base/torch.h"

namespace ltn {

// How the operator `libtorch_node::cast` picks one dtype for the floating-point tensors among its inputs.
enum class CastRule : int64_t {
  // If their dtypes differ, all are cast to the model's dtype.
  kToModel,
  // If their dtypes differ, all are cast to float32, or to float64 if any is float64.
  kToWidest,
  // Half-precision tensors are cast to float32.
  kToFloat32,
  // All are cast to the dtype of the first.
  kToFirst,
  // Like kToFirst, for an attention mask. A float32 mask stays float32 on the CPU, whose kernel accepts it.
  kMaskToFirst,
};

// The inputs are the operands (tensors, optional tensors or tensor lists), then the rule and the model's dtype. There
// is one output for each operand.
void RunCast(torch::jit::Stack& stack);

// The largest finite number of a floating-point dtype, and its smallest positive normal number.
double MaxFinite(at::ScalarType dtype);
double MinNormal(at::ScalarType dtype);

}  // namespace ltn
