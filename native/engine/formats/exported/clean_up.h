#pragma once

#include <string>
#include <utility>
#include <vector>

#include "engine/ir/graphs.h"

namespace ltn {

// Gives the operators that `run_decompositions` leaves the names that the passes know, where that changes nothing.
void RestoreUsualOperators(Graph& graph);

// The analysis of aliases takes memory by the square of the length of such a chain.
void RequireShortAliasChains(Graph& graph);

// The exporter chose `view` for the strides that it saw, and those differ with the example, the device and the sizes.
// So a view that nothing writes through becomes a `reshape`. `odd_inputs` are those whose example had gaps or
// overlaps, with their names: a graph that reads one by its strides is refused.
void LoosenStrides(const torch::jit::Module& module, Graph& graph,
                   const std::vector<std::pair<Value*, std::string>>& odd_inputs);

}  // namespace ltn
