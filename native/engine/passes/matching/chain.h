// Replacing an operator and the steps after it by one Layer.
#pragma once

#include <memory>
#include <vector>

#include "engine/kernels/layer.h"
#include "engine/passes/matching/operands.h"

namespace ltn {

// Whether the nodes are in one block, in this order, and nothing between them may change a tensor. What the first does
// can then be done at the second.
bool IsQuietBetween(const Node* first, const Node* last);

// A node `libtorch_node::NAME` that runs the kernel, and stands for these steps, before the last of them.
Node* InsertKernel(const char* name, c10::ArrayRef<Node*> steps, std::vector<Value*> inputs,
                   std::unique_ptr<Kernel> kernel, size_t outputs = 1);

// Consecutive nodes, each the only user of the one before.
struct Chain {
  explicit Chain(Node* first) : nodes{first} {}

  std::vector<Node*> nodes;
  // The second tensor of the epilogue.
  Value* other = nullptr;
  Epilogue epilogue;

  Value* result() const { return nodes.back()->output(); }
  // The node that could come next, or null. Nothing may change a tensor on the way, since the whole chain will run
  // there.
  Node* Next() const;
  // Takes in a multiplication by a constant vector of this length, and returns that. Undefined where none follows.
  at::Tensor TakeScale(int64_t length);
  // Takes in as many steps of an Epilogue as follow.
  void TakeEpilogue();
  // Puts a node that runs the layer in the place of the last one, and destroys them all.
  Node* ReplaceBy(const char* name, Value* input, std::unique_ptr<Layer> layer) const;

 private:
  bool TakeOther(std::string_view operation);
  bool TakeActivation();
};

}  // namespace ltn
