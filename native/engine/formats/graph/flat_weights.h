#pragma once

#include <vector>

#include "engine/ir/graphs.h"

namespace ltn {

// cuDNN repacks a recurrent layer's weights in every call unless they are in one block. This moves them into one block,
// as `flatten_parameters` does in Python. Call it before any view of the weights is made.
void FlattenRecurrentWeights(const std::vector<GraphPtr>& methods, const ObjectPtr& root);

}  // namespace ltn
