// The operators of our own that passes put into graphs.
#pragma once

#include <memory>
#include <string_view>

#include "engine/ir/graphs.h"
#include "engine/kernels/layer.h"

namespace ltn {

// The symbol `libtorch_node::NAME` of an operator in the table, which is registered by then.
c10::Symbol OwnOperator(std::string_view name);

// A graph's constants cannot be C++ objects, so an empty tensor owns the kernel as its storage's context. That tensor
// is the last input of the node that runs it.
at::Tensor OwnerOf(std::unique_ptr<Kernel> kernel);
Kernel* OwnedBy(const at::Tensor& owner);

// Null for a node that runs none.
Kernel* KernelOf(const Node* node);

}  // namespace ltn
