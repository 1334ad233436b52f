#pragma once

#include <memory>

#include "engine/kernels/layer.h"

namespace ltn {

// Adds, subtracts, multiplies or divides by a constant. `operand` is the constant as the graph has it.
std::unique_ptr<Layer> MakeScalarArithmetic(c10::Symbol kind, c10::IValue operand, float number);

}  // namespace ltn
