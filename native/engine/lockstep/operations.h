// Running one node of a graph outside LibTorch's interpreter.
#pragma once

#include "engine/ir/graphs.h"

namespace ltn {

// Replaces the node's inputs, which are the whole stack, by its outputs.
torch::jit::Operation OperationFor(Node* node, c10::Device device);

// Enters or leaves `with torch.no_grad()`, which changes nothing in inference mode.
bool IsNoGradBoundary(const Node* node);

}  // namespace ltn
