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

// Stands for all the memory of one kind that one place in the code makes, or that one location held at load.
struct Region;
using Regions = std::set<Region*>;

struct Region {
  enum Kind { kTensor, kContainer, kModule };

  Kind kind;
  c10::TypePtr type;
  // It stands for the containers inside a value of `type` too, as it must where the code does not show them being made.
  bool nested = false;
  // At most one of these three is set.
  const Value* made_by = nullptr;
  std::optional<Location> location;
  ModuleId module = nullptr;
  // What each attribute may hold. The items of a list, dict or tuple are under the empty name.
  std::map<std::string, Regions> fields;
};

// A points-to analysis: which regions each value of some inlined graphs may be. It ignores the order of the nodes.
//
// LibTorch's AliasDb does not serve. It believes schemas, which hide some aliases; it sees one graph, where state
// passes between methods; and it lumps all that comes out of a module into one wildcard, so it cannot name a location.
class Aliases {
 public:
  // Each graph takes the root module, and then the caller's arguments.
  Aliases(const ModuleTree& tree, const std::vector<GraphPtr>& graphs);

  const Regions& Of(const Value* value) const;

  // These regions and all that they may hold, at any depth.
  Regions Reachable(Regions regions) const;
  Regions Reachable(c10::ArrayRef<Value*> values) const;

  // The regions that a node changes in place. A module is among them only if the node is opaque.
  Regions WrittenBy(Node* node) const;

  // The regions that may be seen or changed where the graphs do not show it: in a later call, or by opaque code.
  Regions Escaping() const;

  // The attributes of modules that a GetAttr or SetAttr may mean.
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

// Whether a value of this type can be, or hold, something that changes in place.
bool HasMemory(const c10::TypePtr& type);

inline bool Overlap(const Regions& some, const Regions& others) {
  return std::any_of(some.begin(), some.end(), [&](Region* region) { return others.contains(region); });
}

}  // namespace ltn
