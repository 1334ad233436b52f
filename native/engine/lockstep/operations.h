// Running one node of a graph outside LibTorch's interpreter.
#pragma once

#include "engine/ir/graphs.h"

namespace ltn {

// Returns a function that replaces the node's inputs, which must be the whole stack, by the node's outputs.
torch::jit::Operation OperationFor(Node* node, c10::Device device);

// Whether the node enters or leaves `with torch.no_grad()`, which has no effect in inference mode.
bool IsNoGradBoundary(const Node* node);

}  // namespace ltn
