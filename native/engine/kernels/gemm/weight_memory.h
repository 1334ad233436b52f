// Memory for packed weights. A decoder reads all its weights for every token, which is faster from huge pages. Most
// weights are only about one huge page long, so they are allocated end to end in large regions.
#pragma once

#include "engine/base/torch.h"

namespace ltn {

// Returns an uninitialized row-major tensor.
at::Tensor NewWeightMemory(at::IntArrayRef sizes, at::ScalarType dtype);

}  // namespace ltn
