#pragma once

#include <unordered_set>

#include "engine/ir/module_tree.h"

namespace ltn {

// The tensors of a method whose strides could change its answer. A pass may give every other tensor any layout.
//
// Strides are observable in two ways. Some operators read them, as `as_strided` does. Others, such as `reshape`, return
// a view or a copy depending on the strides, and a later write reveals which. Most operators give their result the
// layout of their inputs, so the tensors from which an observed tensor is computed are observed too.
//
// `view` is treated as `reshape`, so a pass that changes layouts must call ReplaceViews.
std::unordered_set<const Value*> FindObservedLayouts(Graph& graph, const ModuleTree& tree);

// Whether only `user` ever reads the value's memory. If so, it cannot matter whether `user` returns a view or a copy,
// or works in place.
bool IsSeenOnlyBy(Value* value, const Node* user);

// Replaces `view` by `reshape` from `first_layer` on, unless its input is observed. The two agree wherever `view`
// works, and `reshape` also accepts the strides that a pass introduces.
void ReplaceViews(Graph& graph, const Node* first_layer, const std::unordered_set<const Value*>& observed);

}  // namespace ltn
