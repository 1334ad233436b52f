#pragma once

#include <unordered_set>

#include "engine/ir/module_tree.h"

namespace ltn {

// The tensors of a method whose strides could change its answer. A pass may give any other tensor the layout that suits
// it.
//
// Strides show in two ways. Some operators read them, as `as_strided` does. Others return a view if the strides allow
// and a copy if not, as `reshape` does, and a later write tells which it was. Most operators lay their result out like
// their inputs, so what such a tensor was computed from counts too.
//
// `view` is judged as `reshape`, which the pass must put in its place wherever its input is not in this set.
std::unordered_set<const Value*> FindObservedLayouts(Graph& graph, const ModuleTree& tree);

// reshape is view wherever view works, and it also works for strides that the model's author never saw.
void ReplaceViews(Graph& graph, const Node* first_layer, const std::unordered_set<const Value*>& observed);

}  // namespace ltn
