// Without VNNI, PyTorch's x86 int8 engines add pairs of products in 16 bits, which can overflow if an activation uses
// more than seven bits. A file does not record its calibration range, and any input can exceed that range.
#pragma once

#include <memory>

#include "engine/kernels/base/fused_kernel.h"

namespace ltn {

bool Int8EnginesMayOverflow();

// Guards a `quantized::` linear layer (0 spatial axes) or convolution, whose inputs are a tensor, packed weights, a
// scale and a zero point. An input that could overflow is computed in float32, and any other by PyTorch's engine.
std::unique_ptr<FusedKernel> FullRangeLayer(int spatial_axes, bool has_relu);

}  // namespace ltn
