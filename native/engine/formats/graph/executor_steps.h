// The steps that Python takes between `model(x)` and the interpreter. Our graphs bypass LibTorch's executor, so these
// functions repeat its steps. docs/internals/formats.md lists each one.
#pragma once

#include "engine/ir/graphs.h"

namespace ltn {

// Inlines the module's hooks into a copy of its `forward` graph. Returns the schema with the hooks' result type.
c10::FunctionSchema AddHooks(Graph& forward, const c10::ClassType& module, const c10::FunctionSchema& schema);

// Inlines a graph and its forks, and applies the steps of the executor that can change an answer.
void RunExecutorSteps(GraphPtr graph);

// The executor also splits addmm into a product and a sum, which changes the last bits of an answer. LibTorch's pass
// for that is not used, because it also folds constants.
void SplitAddmm(const GraphPtr& method);

}  // namespace ltn
