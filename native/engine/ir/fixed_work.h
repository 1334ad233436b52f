#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <optional>
#include <string>

#include "engine/ir/graphs.h"

namespace ltn {

// A method's work is fixed if the same operators run, on the same sizes and weights, whenever its tensors' shapes and
// its other arguments are the same. Returns nothing if so, and otherwise a phrase that follows the word "it".
//
// Indexing is accepted. It depends on the data only when given a boolean mask, and a graph does not show dtypes.
std::optional<std::string> WhyWorkIsNotFixed(Graph& graph);

// Whether an operator's result sizes or control flow depend on the elements of its inputs.
bool DependsOnElements(const c10::OperatorHandle& handle);

}  // namespace ltn
