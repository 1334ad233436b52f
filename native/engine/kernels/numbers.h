// Python's arithmetic on sizes and other plain numbers. The interpreter's own operators for these end the process on
// a division by zero, and wrap around where Python's integers grow.
#pragma once

#include <optional>
#include <string_view>

#include "engine/base/torch.h"

namespace ltn {

// The first input of `libtorch_node::number` for a Python function such as "floordiv", and how many operands it has.
struct NumberFunction {
  int64_t code;
  size_t operands;
};
std::optional<NumberFunction> FindNumberFunction(std::string_view name);

// `libtorch_node::number`. Its last input is the c10::TypeKind of its result.
void RunNumber(torch::jit::Stack& stack);

// A number as a tensor that takes part in type promotion as a number does.
at::Tensor WrapNumber(const c10::IValue& number);

}  // namespace ltn
