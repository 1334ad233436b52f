#pragma once

#include <vector>

#include "engine/ir/graphs.h"

namespace ltn {

// cuDNN wants all the weights of a recurrent layer in one block, and otherwise repacks them in every call. This moves
// them there in place, as `flatten_parameters` does in Python. Call it before anything has made a view of them.
void FlattenRecurrentWeights(const std::vector<GraphPtr>& methods, const ObjectPtr& root);

}  // namespace ltn
