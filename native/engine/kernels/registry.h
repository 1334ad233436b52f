// The `libtorch_node::` operators that passes insert into graphs.
#pragma once

#include <memory>
#include <string_view>

#include "engine/ir/graphs.h"
#include "engine/kernels/base/kernel.h"

namespace ltn {

// Returns the symbol `libtorch_node::NAME`. The first call registers all the operators.
c10::Symbol OwnOperator(std::string_view name);

// A graph constant cannot be a C++ object, so an empty tensor owns the kernel as its storage's context. That tensor is
// the last input of the node that runs the kernel.
at::Tensor OwnerOf(std::unique_ptr<Kernel> kernel);
Kernel* OwnedBy(const at::Tensor& owner);

// Returns null for a node that does not run a Kernel.
Kernel* KernelOf(const Node* node);

}  // namespace ltn
