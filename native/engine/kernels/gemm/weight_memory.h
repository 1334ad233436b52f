// A decoder reads all its weights for every token, which goes faster from huge pages. Most weights are about one such
// page long, so they are laid end to end.
#pragma once

#include "engine/base/torch.h"

namespace ltn {

// Row-major, and not yet filled.
at::Tensor NewWeightMemory(at::IntArrayRef sizes, at::ScalarType dtype);

}  // namespace ltn
