// What Python does between `model(x)` and the interpreter. Our graphs go straight to the interpreter, so we do it.
// docs/internals/formats.md accounts for each step of LibTorch's executor.
#pragma once

#include "engine/ir/graphs.h"

namespace ltn {

// Makes a copy of a module's `forward` run the module's hooks too. Returns the schema with the hooks' result.
c10::FunctionSchema AddHooks(Graph& forward, const c10::ClassType& module, const c10::FunctionSchema& schema);

// Inlines a graph and its forks, and applies the steps of the executor that can change an answer.
void RunExecutorSteps(GraphPtr graph);

// One more step, which changes only the last bits: the executor spells addmm as a product and a sum. Its own pass for
// that is not used, because it also folds constants.
void SplitAddmm(const GraphPtr& method);

}  // namespace ltn
