#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/passes/passes.h"

namespace ltn {

inline constexpr char kPlannedCalls[] = "planned-calls";

struct PassReport {
  std::string name;
  int changes = 0;
  std::optional<std::string> failure;
};

struct Optimized {
  GraphPtr graph;
  // One for each pass that applies to the device, in the order run.
  std::vector<PassReport> reports;
};

// Runs the passes on a copy of the graph. A pass that throws is skipped, and its report gives the reason.
Optimized Optimize(Graph& graph, const PassContext& context);

}  // namespace ltn
