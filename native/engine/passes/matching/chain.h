// Replaces an operator and the operators that follow it by one Layer.
#pragma once

#include <memory>
#include <vector>

#include "engine/kernels/layer.h"
#include "engine/passes/matching/operands.h"

namespace ltn {

// Whether `first` precedes `last` in one block, and no node between them may write a tensor that another sees. If so,
// the work of `first` can be moved to `last`.
bool HasNoWritesBetween(const Node* first, const Node* last);

// Inserts a `libtorch_node::NAME` node that runs the kernel in place of `steps`, just before `steps.back()`.
Node* InsertKernel(const char* name, c10::ArrayRef<Node*> steps, std::vector<Value*> inputs,
                   std::unique_ptr<Kernel> kernel, size_t outputs = 1);

// A graph that runs copies of the nodes and returns the last one's result. It takes `inputs`, to which any other value
// that the nodes read is appended, unless that is a constant.
GraphPtr StepsAsGraph(c10::ArrayRef<Node*> nodes, std::vector<Value*>& inputs);

// Where the channels of a layer's result lie, and how many axes a result has that its vector kernel computes.
struct Channels {
  int64_t count;
  int64_t trailing_axes;
  int64_t least_rank;
};

// Consecutive nodes, each the only user of the one before.
struct Chain {
  explicit Chain(Node* first) : nodes{first} {}

  std::vector<Node*> nodes;
  // The second tensor of the epilogue.
  Value* other = nullptr;
  Epilogue epilogue;

  Value* result() const { return nodes.back()->output(); }
  // The node that could extend the chain, or null. No write may intervene, because the whole chain will run at the
  // position of its last node.
  Node* Next() const;
  // Appends as many of the following nodes as fit an Epilogue. Its bias must be the layer's own at first.
  void TakeEpilogue(const Channels& channels, bool may_take_other = true);
  // Replaces all the chain's nodes by one node that runs the layer, at the position of the last.
  Node* ReplaceBy(const char* name, Value* input, std::unique_ptr<Layer> layer) const;

 private:
  Value* OperandOfNext(std::string_view operation) const;
  bool TakeAffine(const Channels& channels);
  bool TakeOther(std::string_view operation, Destination::Use use);
  bool TakeActivation();
};

}  // namespace ltn
