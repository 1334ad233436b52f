// The operators of our own that passes put into graphs.
#pragma once

#include <memory>
#include <string_view>

#include "engine/ir/graphs.h"
#include "engine/kernels/layer.h"

namespace ltn {

// The symbol `libtorch_node::NAME` of an operator in the table, which is registered by then.
c10::Symbol OwnOperator(std::string_view name);

// Whether the node's last input owns a Layer, which it runs.
bool RunsLayer(const Node* node);

// A graph's constants cannot be C++ objects, so an empty tensor owns the layer as its storage's context.
at::Tensor OwnerOf(std::unique_ptr<Layer> layer);
Layer* OwnedBy(const at::Tensor& owner);

}  // namespace ltn
