#pragma once

#include "engine/ir/module_tree.h"

namespace ltn {

// Inlines the calls that LibTorch cannot: forks, `with` blocks, and calls through an interface. The resulting graph is
// for analysis only, and cannot run. `tidy` is applied after each round, and must inline ordinary calls.
void ExposeCalls(const ModuleTree& tree, const GraphPtr& graph, const std::function<void(const GraphPtr&)>& tidy);

}  // namespace ltn
