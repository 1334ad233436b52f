// Two code patterns that read and assign the same attribute, and yet may be only a cache: lazy fills and recasts.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "engine/ir/writes.h"

namespace ltn {

// `if self.table is None: self.table = ...`, or the same behind a flag: an If with one arm that assigns attributes
// which no other code writes. The attributes are a cache if every run assigns the same values, which StateFinder
// checks.
struct LazyFill {
  Block* filling;
  Node* first_assignment = nullptr;
  std::map<Location, Value*> assigned;
  // The outputs of the If that equal one attribute's value in both arms, as after `table = self.table` before the If.
  std::set<size_t> filled_outputs;
};

// The result is keyed by each fill's If node.
std::map<const Node*, LazyFill> FindLazyFills(const Aliases& aliases, const Writes& writes,
                                              const std::vector<GraphPtr>& graphs);

// The GetAttr nodes in statements such as `self.anchors = [a.to(dtype) for a in self.anchors]`, where no other
// statement assigns the attribute. Repeating a cast changes nothing, so these reads do not depend on earlier calls.
std::set<const Node*> FindRecastReads(const Aliases& aliases, const Writes& writes,
                                      const std::vector<GraphPtr>& graphs);

}  // namespace ltn
