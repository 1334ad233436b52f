// The `dtype` option. Weights are cast, but a graph still produces float32 wherever its code or trace asks for float32,
// because that is how a model protects its norms, masks and angles. Casts are inserted only where an operator would
// otherwise get two dtypes, or would lose too much accuracy.
#pragma once

#include <vector>

#include "engine/ir/module_tree.h"

namespace ltn {

// Casts the model's floating-point tensors in place, except for state, tables of frequencies, and tensors whose values
// the dtype cannot hold. The first input of each of `methods` is the root module.
void CastWeights(const ModuleTree& tree, const torch::jit::Module& module, const std::vector<GraphPtr>& methods,
                 at::ScalarType dtype);

// Inserts the casts that a graph and its forks need to run on weights of this dtype.
void ReconcileDtypes(const GraphPtr& graph, at::ScalarType dtype, const ObjectPtr& root);

}  // namespace ltn
