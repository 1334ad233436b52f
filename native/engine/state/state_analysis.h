// Distinguishes a model's state from its caches. docs/internals/state-analysis.md works through an example.
#pragma once

#include <vector>

#include "engine/ir/writes.h"

namespace ltn {

struct MethodState {
  // The state that the method writes. Caches are left out.
  Locations writes;
  // Whether the method reads state that any method writes.
  bool reads = false;
  // For each argument, whether a tensor in it may be mutated, in this call or later through a reference in the module.
  std::vector<bool> writes_argument;
};

struct StateAnalysis {
  // The writes of all the methods, including writes to caches.
  Writes writes;
  // One entry for each graph, in the same order.
  std::vector<MethodState> methods;
};

// Each graph takes the root module and then the caller's arguments, and has been through ExposeCalls.
StateAnalysis AnalyseState(const ModuleTree& tree, const std::vector<GraphPtr>& graphs);

}  // namespace ltn
