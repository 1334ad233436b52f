// Tells a model's state from its caches. docs/internals/state-analysis.md works through an example.
#pragma once

#include <vector>

#include "engine/ir/writes.h"

namespace ltn {

struct MethodState {
  // The state that the method writes. Caches are left out.
  Locations writes;
  // Whether any state that some method writes can reach this one.
  bool reads = false;
  // For each argument, whether a tensor in it may be changed, now or after the module has kept it.
  std::vector<bool> writes_argument;
};

struct StateAnalysis {
  // Of all the methods together, caches included.
  Writes writes;
  // In the order of the graphs.
  std::vector<MethodState> methods;
};

// Each graph takes the root module and then the caller's arguments, and has been through ExposeCalls.
StateAnalysis AnalyseState(const ModuleTree& tree, const std::vector<GraphPtr>& graphs);

}  // namespace ltn
