#pragma once

#include <vector>

#include "engine/ir/aliases.h"

namespace ltn {

// What some methods do to their model.
struct Writes {
  Locations assigned;
  // With every location that shares memory with one of them.
  Locations changed_in_place;

  bool Any() const { return !assigned.empty() || !changed_in_place.empty(); }
  bool Includes(const Location& location) const {
    return assigned.contains(location) || changed_in_place.contains(location);
  }
  bool operator==(const Writes&) const = default;
};

// The locations whose gradients some method reads. Only those can show that a backward pass added to them.
Locations FindReadGradients(const Aliases& aliases, const std::vector<GraphPtr>& graphs);

// Adds what one node writes.
void AddWrites(const ModuleTree& tree, const Aliases& aliases, const Locations& read_gradients, Node* node,
               Writes& into);

}  // namespace ltn
