#pragma once

#include <optional>

#include "engine/kernels/gemm/panels.h"

namespace ltn {

// Packs a float32 weight, which may be absent, a piece at a time. The format is the smallest that holds the weight
// exactly, where int8 and int4 count only if the weight's source has codes. With `quantize`, a finite weight that needs
// more bits than that format has is rounded to it.
//
// Returns nothing for a table that needs float32, since packing it would gain nothing.
std::optional<Panels> PackPanels(const at::Tensor& weight, Panels::Layout layout,
                                 std::optional<WeightFormat> quantize = std::nullopt);

}  // namespace ltn
