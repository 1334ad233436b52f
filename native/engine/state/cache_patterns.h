// The two shapes of code that read an attribute and write it back, and yet may be only a cache.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "engine/ir/writes.h"

namespace ltn {

// `if self.table is None: self.table = ...`, or the same behind a flag: an If with one arm that assigns attributes
// which no other code writes. It is a cache if the values are the same whenever it runs, which is left to check.
struct LazyFill {
  Block* filling;
  Node* first_assignment = nullptr;
  std::map<Location, Value*> assigned;
  // The outputs of the If that are one attribute's value in both arms, as in `table = self.table` before it.
  std::set<size_t> filled_outputs;
};

// By their If nodes.
std::map<const Node*, LazyFill> FindLazyFills(const Aliases& aliases, const Writes& writes,
                                              const std::vector<GraphPtr>& graphs);

// The GetAttr nodes in statements such as `self.anchors = [a.to(dtype) for a in self.anchors]`, where no other
// statement assigns the attribute. A second cast changes nothing, so what earlier calls did is lost on these reads.
std::set<const Node*> FindRecastReads(const Aliases& aliases, const Writes& writes,
                                      const std::vector<GraphPtr>& graphs);

}  // namespace ltn
