// Reading the inputs of a node.
#pragma once

#include <optional>

#include "engine/ir/effects.h"

namespace ltn {

// Reads a constant Optional[Tensor]. Returns false if the value is not constant.
inline bool ReadOptionalTensor(const Value* value, std::optional<at::Tensor>& tensor) {
  tensor = ConstantTensor(value);
  return tensor.has_value() || IsNone(value);
}

// Reads a constant number, or the 0-d tensor that tracing turns a number into.
inline std::optional<double> ConstantNumber(const Value* value) {
  const c10::IValue constant = torch::jit::toIValue(value).value_or(c10::IValue());
  if (constant.isInt() || constant.isDouble()) return constant.toScalar().toDouble();
  const auto tensor = ConstantTensor(value);
  const bool is_number = tensor && tensor->dim() == 0 && tensor->layout() == at::kStrided && !tensor->is_complex() &&
                         !tensor->is_quantized() && !tensor->is_meta();
  return is_number ? std::optional(tensor->item<double>()) : std::nullopt;
}

// If the value comes from a cast that the `dtype` option inserted, returns the cast's input, and otherwise the value.
inline Value* BeforeCast(Value* value) {
  return IsOwnCast(value->node()) ? value->node()->input(value->offset()) : value;
}

}  // namespace ltn
