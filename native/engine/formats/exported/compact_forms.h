// The ways in which an archive computes a float32 weight from smaller tensors.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/formats/exported/compact_weights.h"
#include "engine/weights/compact.h"

namespace ltn {

struct CompactForm {
  CompactWeight weight;
  // The values on the way, from the result back to the stored tensors. Each comes before those that it is made from.
  std::vector<Value*> values;
  // The value of `weight.numbers`.
  Value* numbers = nullptr;
  // Whether the result is the weight's transpose.
  bool is_transposed = false;
  // For torchao's product of quantized inputs and weights: the inputs, which the weight is to be multiplied by.
  Value* integer_inputs = nullptr;
};

// The form that ends in this node, if there is one.
std::optional<CompactForm> ReadCompactForm(Node* node, const WeightNames& names, const StoredWeights& weights);

// The name of the weight that PyTorch's parametrizations compute from the tensor of this name. torchao's tensors and
// those of `export` are named in that way.
std::optional<std::string> ParametrizedName(const std::string& original);

}  // namespace ltn
