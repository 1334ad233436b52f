#pragma once

#include <vector>

#include "engine/ir/aliases.h"

namespace ltn {

// The locations of a model that some methods write.
struct Writes {
  Locations assigned;
  // Includes every location that shares memory with a mutated one.
  Locations changed_in_place;

  bool Any() const { return !assigned.empty() || !changed_in_place.empty(); }
  bool Includes(const Location& location) const {
    return assigned.contains(location) || changed_in_place.contains(location);
  }
  bool operator==(const Writes&) const = default;
};

// The locations whose gradients some method reads. A backward pass's writes to other gradients are unobservable.
Locations FindReadGradients(const Aliases& aliases, const std::vector<GraphPtr>& graphs);

// Adds what one node writes.
void AddWrites(const ModuleTree& tree, const Aliases& aliases, const Locations& read_gradients, Node* node,
               Writes& into);

}  // namespace ltn
