#pragma once

#include <vector>

#include "engine/script/aliases.h"

namespace ltn {

// What some methods do to their module.
struct Writes {
  Locations assigned;
  Locations changed_in_place;
  // Whether a write depends on input values or keeps changing from call to call. Other writes are caches.
  bool state = false;

  bool Any() const { return !assigned.empty() || !changed_in_place.empty(); }
  bool operator==(const Writes&) const = default;
};

// The graphs are inlined, and take a module and then the caller's arguments. In doubt, a write counts as state.
Writes FindWrites(const std::vector<GraphPtr>& graphs);

}  // namespace ltn
