#include "engine/ir/writes.h"

#include <vector>

namespace ltn {

Locations FindReadGradients(const Aliases& aliases, const std::vector<GraphPtr>& graphs) {
  Locations read;
  for (const GraphPtr& graph : graphs) {
    for (Node* node : AllNodes(*graph)) {
      if (node->kind() != c10::Symbol::prim("grad")) continue;
      for (const Region* region : aliases.Of(node->input(0))) {
        if (region->location) read.insert(*region->location);
      }
    }
  }
  return read;
}

void AddWrites(const ModuleTree& tree, const Aliases& aliases, const Locations& read_gradients, Node* node,
               Writes& into) {
  if (node->kind() == prim::SetAttr) into.assigned.merge(aliases.AccessedBy(node));
  if (Is(node, {"backward", "_backward"})) into.changed_in_place.insert(read_gradients.begin(), read_gradients.end());
  for (const Region* region : aliases.WrittenBy(node)) {
    if (region->location) into.changed_in_place.merge(tree.SharingWith(*region->location));
    if (region->kind != Region::kModule) continue;
    for (const c10::ClassAttribute& attribute : region->module->type()->getAttributes()) {
      into.assigned.insert(AttributeOf(region->module, attribute.getName()));
    }
  }
}

}  // namespace ltn
