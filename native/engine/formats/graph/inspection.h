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

// The string constants of a graph. A traced method reads a dict only by those.
c10::IValue ListStrings(Graph& graph);

// The operator that an inlined graph runs in training mode whatever the module's mode is, or None.
c10::IValue FindBakedTraining(Graph& graph);

// A stored example with each tensor as text, as in "float32 2 3". The tensors themselves have no data to read.
c10::IValue DescribeExample(const c10::IValue& example);

// A record of the constant keys of each dict in the result, nested as the result is; None where nothing is known.
c10::IValue OutlineResult(Graph& graph);

// A saved file types a torch.dtype as int, so only its uses tell. The positions leave out self.
std::vector<int64_t> FindDTypeParameters(Graph& graph);

}  // namespace ltn
