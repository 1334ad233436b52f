#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "engine/ir/effects.h"
#include "engine/ir/module_tree.h"

namespace ltn {

// An abstract memory location: all the memory of one kind that one node allocates, or that one Location held at load.
struct Region;
using Regions = std::set<Region*>;

struct Region {
  enum Kind { kTensor, kContainer, kModule };

  Kind kind;
  c10::TypePtr type;
  // The region also covers the containers nested in a value of `type`, because the graph does not show their creation.
  bool nested = false;
  // At most one of these three is set.
  const Value* made_by = nullptr;
  std::optional<Location> location;
  ModuleId module = nullptr;
  // The regions that each attribute may hold. The items of a list, dict or tuple are under the empty name.
  std::map<std::string, Regions> fields;
};

// A flow-insensitive points-to analysis: the regions that each value of some inlined graphs may refer to.
//
// LibTorch's AliasDb is not enough. It trusts schemas, which omit some aliases. It sees one graph, whereas state passes
// between methods. And it merges all of a module's attributes into one wildcard, so it cannot name a location.
class Aliases {
 public:
  // Each graph takes the root module, and then the caller's arguments.
  Aliases(const ModuleTree& tree, const std::vector<GraphPtr>& graphs);

  const Regions& Of(const Value* value) const;

  // These regions and all that they may hold, at any depth.
  Regions Reachable(Regions regions) const;
  Regions Reachable(c10::ArrayRef<Value*> values) const;

  // The regions that a node mutates in place. Modules are included only if the node is opaque.
  Regions WrittenBy(Node* node) const;

  // The regions that may be read or written outside the graphs' view: in a later call, or by opaque code.
  Regions Escaping() const;

  // The module attributes that a GetAttr or SetAttr node may access.
  Locations AccessedBy(const Node* access) const;

 private:
  Region* ModuleRegion(ModuleId module);
  Regions UnknownContents(const c10::TypePtr& type, const Value* made_by, const std::optional<Location>& location);
  const Regions& MadeBy(const Value* value, bool nested);
  void Add(Regions& into, const Regions& more);
  void Flow(const Regions& candidates, const Value* to);
  void Visit(Node* node);
  void VisitOperator(Node* node);

  const ModuleTree& tree_;
  std::deque<Region> regions_;
  std::unordered_map<ModuleId, Region*> modules_;
  std::unordered_map<const Value*, Regions> made_;
  std::unordered_map<const Value*, Regions> values_;
  std::vector<Node*> nodes_;
  bool changed_ = true;
};

// Whether a value of this type can be, or contain, something mutable.
bool HasMemory(const c10::TypePtr& type);

inline bool Overlap(const Regions& some, const Regions& others) {
  return std::any_of(some.begin(), some.end(), [&](Region* region) { return others.contains(region); });
}

}  // namespace ltn
