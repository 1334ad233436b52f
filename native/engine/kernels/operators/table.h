// Which of LibTorch's operators have a version of our own.
//
// A pass marks the nodes that may use one, and the graph keeps LibTorch's name for them. So every analysis, and every
// rule of batching, goes on seeing an operator that it knows.
#pragma once

#include <memory>

#include "engine/ir/graphs.h"
#include "engine/kernels/base/kernel.h"

namespace ltn {

bool HasOwnVersion(const Node* node);

void MarkAsOwnOperator(Node* node);
bool IsOwnOperator(const Node* node);

// Runs a marked node.
std::unique_ptr<Kernel> OwnOperatorKernel(const Node* node);

}  // namespace ltn
