// Python's arithmetic on sizes and other plain numbers. TorchScript's own operators crash the process on a division by
// zero, and wrap around on overflow.
#pragma once

#include <optional>
#include <string_view>

#include "engine/base/torch.h"

namespace ltn {

// Identifies a Python function such as "floordiv". `code` is the first input of `libtorch_node::number`.
struct NumberFunction {
  int64_t code;
  size_t operands;
};
std::optional<NumberFunction> FindNumberFunction(std::string_view name);

// `libtorch_node::number`. Its last input is the c10::TypeKind of its result.
void RunNumber(torch::jit::Stack& stack);

// Wraps a number in a 0-d tensor that behaves like a Python number in type promotion.
at::Tensor WrapNumber(const c10::IValue& number);

}  // namespace ltn
