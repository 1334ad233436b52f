// What the passes that replace an operator and the steps after it by one Layer have in common.
#pragma once

#include <string>
#include <unordered_set>
#include <vector>

#include "engine/ir/graphs.h"
#include "engine/kernels/layer.h"

namespace ltn {

// Consecutive nodes, each the only user of the one before.
struct Chain {
  explicit Chain(Node* first) : nodes{first} {}

  std::vector<Node*> nodes;
  Value* residual = nullptr;
  Epilogue epilogue;

  // The node that could come next, or null. Nothing may change a tensor on the way, since the whole chain will run
  // there.
  Node* Next() const;
  // Takes in an addition and then an activation, as far as they follow.
  void TakeEpilogue();
  // Puts a new node in the place of the last one, and destroys them all.
  void ReplaceBy(Node* fused) const;
};

// Replaces the chain by a node `libtorch_node::NAME` that runs the layer.
void ReplaceByLayer(const Chain& chain, const char* name, Value* input, std::unique_ptr<Layer> layer);

// Null for any other node.
Layer* LayerOf(const Node* node);

// Reads a constant Optional[Tensor]. False where it is not constant.
bool ReadOptionalTensor(const Value* value, std::optional<at::Tensor>& tensor);

// What a cast of the `dtype` option was given for this value. Any other value is itself.
Value* BeforeCast(Value* value);

// In evaluation mode a batch norm is a factor and an offset for each channel.
struct Affine {
  at::Tensor scale;
  at::Tensor offset;
};
// For a node, or null, that is such a norm of a convolution's result, with constants like the convolution's weight.
std::optional<Affine> ReadBatchNorm(Node* norm, const Value* convolved, const at::Tensor& weight);

// A scripted batch norm checks the rank of its input, which a convolution does not change.
void AskInputForRank(Node* convolution);

// reshape is view wherever view works, and it also works for strides that the model's author never saw.
void ReplaceViews(Graph& graph, const Node* first_layer, const std::unordered_set<const Value*>& observed);

}  // namespace ltn
