#pragma once

#include "engine/ir/graphs.h"

namespace ltn {

struct Weights {
  int64_t parameters = 0;
  int64_t bytes = 0;
};
// Tied weights count once. A frozen module's constants count as parameters.
Weights CountWeights(const torch::jit::Module& module);

// The qualified names of the operators that the module's code uses, sorted.
c10::IValue ListOperators(const torch::jit::Module& module);

// The string constants of a graph. A traced method can read only the dict keys that are among them.
c10::IValue ListStrings(Graph& graph);

// The name of an operator, such as dropout, that an inlined graph always runs in training mode. None if there is none.
c10::IValue FindBakedTraining(Graph& graph);

// A stored example with each tensor replaced by its dtype and shape, as in "float32 2 3".
c10::IValue DescribeExample(const c10::IValue& example);

// The dict keys and list lengths that the result always has, nested like the result. A part that may vary is None.
c10::IValue OutlineResult(Graph& graph);

// The positions, not counting self, of the parameters that take a torch.dtype. A saved file declares those as int, so
// they are found by how the graph uses them.
std::vector<int64_t> FindDTypeParameters(Graph& graph);

}  // namespace ltn
