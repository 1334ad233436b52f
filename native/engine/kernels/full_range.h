// Without VNNI, x86's int8 engines add up pairs of products in 16 bits, which overflows once an activation has more
// than seven bits. A file does not say what it was calibrated for, and any input can pass its calibration.
#pragma once

#include <memory>

#include "engine/kernels/shortcut.h"

namespace ltn {

bool Int8EnginesMayOverflow();

// For a `quantized::` linear layer or convolution of an input, packed weights, a scale and a zero point. It computes in
// float32 for an input that could overflow, and leaves any other to the engine. A linear layer has no spatial axes.
std::unique_ptr<Shortcut> FullRangeLayer(int spatial_axes, bool has_relu);

}  // namespace ltn
