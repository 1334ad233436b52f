#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <optional>
#include <string>

#include "engine/ir/graphs.h"

namespace ltn {

// Whether the same operators run, on the same sizes and the same weights, whenever the shapes of an optimised method's
// tensors and its other arguments are the same. If not, what stands in the way, worded to follow "it".
//
// Indexing depends on the data only if it is given a mask, which a graph does not show. So that is let through.
std::optional<std::string> WhyWorkIsNotFixed(Graph& graph);

// Whether the sizes of an operator's results, or the steps that it takes, depend on the elements of its inputs.
bool DependsOnElements(const c10::OperatorHandle& handle);

}  // namespace ltn
