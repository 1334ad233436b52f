#pragma once

#include <functional>

#include "engine/ir/module_tree.h"

namespace ltn {

// What a value may depend on.
struct Origin {
  // It depends on the elements of the call's tensors, on the call's numbers or strings, or on random numbers.
  bool values = false;
  // Even its shape or length depends on such values, as that of `x[x > 0]` does.
  bool sized_by_values = false;
  // It depends on anything about the arguments, including their sizes and dtypes.
  bool arguments = false;
  // It is control-dependent on the arguments: they chose a branch or a loop's iteration count.
  bool control_dependent = false;
  // It was computed from one size divided by another, and (`rounded_quotient`) that quotient was then rounded.
  bool quotient = false;
  bool rounded_quotient = false;
  // The locations whose contents from earlier calls it depends on.
  Locations history;

  // Merges `other` into this origin, and returns whether anything changed.
  bool Join(const Origin& other);

  // The origin that branching on this value adds to every value that depends on the branch.
  Origin AsCondition() const;

  // Whether every call computes the same value. A rounded quotient of two sizes is assumed to be invariant, because
  // that is how a detector finds the strides of its backbone.
  bool IsInvariant() const {
    return !values && !arguments && history.empty() && (!control_dependent || rounded_quotient);
  }
};

// The origin of an operator's result, from its inputs starting at `first_input`. `origin_of(input, deep)` gives an
// input's origin, which with `deep` includes the origins of the input's contents.
Origin OriginOfResult(const Node* node, size_t first_input, const std::function<Origin(Value*, bool)>& origin_of);

// Whether the value is the name in `for name, item in dict.items()`, which reveals no more than keys() does.
bool IsDictName(const Value* value);

}  // namespace ltn
