#pragma once

#include <string>
#include <utility>
#include <vector>

#include "engine/ir/graphs.h"

namespace ltn {

// Replaces operators that `run_decompositions` produces by the equivalent operators that the passes match.
void RestoreUsualOperators(Graph& graph);

// Refuses a very long chain of views, because alias analysis needs memory quadratic in the chain's length.
void RequireShortAliasChains(Graph& graph);

// The exporter chose `view` for the strides of its example, but strides vary with the input, the device and the sizes.
// So each view that nothing writes through becomes a `reshape`. `non_dense_inputs` are the inputs, with their names,
// whose example had gaps or overlaps. A graph that reads such an input by its strides is refused.
void LoosenStrides(const torch::jit::Module& module, Graph& graph,
                   const std::vector<std::pair<Value*, std::string>>& non_dense_inputs);

}  // namespace ltn
