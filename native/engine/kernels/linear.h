#pragma once

#include "engine/kernels/layer.h"

namespace ltn {

// Null where this CPU has no kernel, or padding the weights would waste memory. `weight` is [outputs, inputs].
std::unique_ptr<Layer> PackLinear(const at::Tensor& weight, const std::optional<at::Tensor>& bias, Epilogue epilogue);

}  // namespace ltn
