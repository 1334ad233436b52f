// Reading the inputs of a node.
#pragma once

#include <optional>

#include "engine/ir/effects.h"

namespace ltn {

// Reads a constant Optional[Tensor]. False where it is not constant.
inline bool ReadOptionalTensor(const Value* value, std::optional<at::Tensor>& tensor) {
  tensor = ConstantTensor(value);
  return tensor.has_value() || IsNone(value);
}

// A constant number, or the 0-d tensor that tracing makes of one.
inline std::optional<double> ConstantNumber(const Value* value) {
  const c10::IValue constant = torch::jit::toIValue(value).value_or(c10::IValue());
  if (constant.isInt() || constant.isDouble()) return constant.toScalar().toDouble();
  const auto tensor = ConstantTensor(value);
  const bool is_number = tensor && tensor->dim() == 0 && tensor->layout() == at::kStrided && !tensor->is_complex() &&
                         !tensor->is_quantized() && !tensor->is_meta();
  return is_number ? std::optional(tensor->item<double>()) : std::nullopt;
}

// What a cast of the `dtype` option was given for this value. Any other value is itself.
inline Value* BeforeCast(Value* value) {
  return IsOwnCast(value->node()) ? value->node()->input(value->offset()) : value;
}

}  // namespace ltn
