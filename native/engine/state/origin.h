#pragma once

#include <functional>

#include "engine/ir/module_tree.h"

namespace ltn {

// What a value may depend on.
struct Origin {
  // The elements of the call's tensors, its numbers and strings, or chance.
  bool values = false;
  // Its own sizes or length depend on those too, as those of `x[x > 0]` do.
  bool sized_by_values = false;
  // Anything about the arguments, their sizes and dtypes included.
  bool arguments = false;
  // The arguments chose a branch or a number of turns on the way to it.
  bool steered = false;
  // It was computed from one size divided by another, and from such a quotient after rounding.
  bool quotient = false;
  bool rounded_quotient = false;
  // The locations whose contents, as earlier calls left them, it depends on.
  Locations history;

  // Says whether that changed anything.
  bool Join(const Origin& other);

  // The origin that a branch on this value gives to all that the branch decides.
  Origin AsCondition() const;

  // Whether every call computes the same value. A rounded quotient of two sizes is taken to be such a value: it is how
  // a detector finds the strides of its own backbone.
  bool IsInvariant() const { return !values && !arguments && history.empty() && (!steered || rounded_quotient); }
};

// The origin of what an operator computes from its inputs, starting at `first_input`. `origin_of(input, deep)` gives
// that of an input, with what it holds or without.
Origin OriginOfResult(const Node* node, size_t first_input, const std::function<Origin(Value*, bool)>& origin_of);

// False where an operator only asks an input for its sizes, dtype or device.
bool ReadsElements(const Node* node, size_t index);

// The name in `for name, item in dict.items()`, which tells no more than keys() does.
bool IsDictName(const Value* value);

}  // namespace ltn
