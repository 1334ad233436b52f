// The `dtype` option. Weights are cast, but a graph still makes float32 wherever its code, or its trace, says so.
// That is left as it is, since it is how a model protects its norms, masks and angles. Casts are put only where an
// operator would otherwise be given two dtypes, or would lose too much.
#pragma once

#include <vector>

#include "engine/ir/module_tree.h"

namespace ltn {

// Casts the model's floating-point tensors in place, but for those that angles are computed from and those that the
// dtype cannot hold. `methods` take the root module first.
void CastWeights(const ModuleTree& tree, const torch::jit::Module& module, const std::vector<GraphPtr>& methods,
                 at::ScalarType dtype);

// Lets a graph and its forks run on weights of this dtype.
void ReconcileDtypes(const GraphPtr& graph, at::ScalarType dtype, const ObjectPtr& root);

}  // namespace ltn
