#pragma once

#include <string>
#include <unordered_map>

#include "engine/formats/exported/weights.h"

namespace ltn {

// The name of the stored tensor that a value of the graph reads.
using WeightNames = std::unordered_map<Value*, std::string>;

// A compact or quantized archive computes each float32 weight from smaller tensors in every call. This replaces such a
// computation, and its tensors, by an ordinary weight, so that nothing after the reader need know of it. Where weights
// are deferred, the new one is absent, and is packed without ever being expanded.
//
// `submodule` is the attribute of `root` that owns the weights, or is empty if `root` does.
void AbsorbCompactWeights(const torch::jit::Module& root, Graph& graph, const std::string& submodule,
                          const WeightNames& names, StoredWeights& weights);

}  // namespace ltn
