#include <map>
#include <unordered_map>
#include <utility>
#include <vector>

#include "engine/passes/passes.h"

namespace ltn {
namespace {

// The attributes whose identity or gradient the method inspects. Freezing one would show, because the constant is a
// different, detached tensor over the same memory.
Locations FindInspectedAttributes(Graph& graph, const ModuleTree& tree) {
  std::vector<Node*> inspections = AllNodes(graph);
  std::erase_if(inspections, [](const Node* node) {
    return !Is(node, {"requires_grad", "grad", "is_leaf"}) && !ComparesIdentity(node);
  });
  if (inspections.empty()) return {};
  const Aliases aliases(tree, {graph.shared_from_this()});
  Locations inspected;
  for (Node* inspection : inspections) {
    for (const Region* region : aliases.Reachable(inspection->inputs())) {
      if (region->location) inspected.insert(*region->location);
    }
  }
  return inspected;
}

}  // namespace

int FreezeAttributes(Graph& graph, const PassContext& context) {
  const Locations inspected = FindInspectedAttributes(graph, context.tree);
  std::unordered_map<const Value*, ObjectPtr> objects{{graph.inputs()[0], context.tree.root()}};
  std::map<Location, Value*> constants;
  const std::vector<Node*> nodes = AllNodes(graph);
  const torch::jit::WithInsertPoint at_start(*graph.nodes().begin());
  int changes = 0;
  for (Node* node : nodes) {
    if (node->kind() != prim::GetAttr || !objects.contains(node->input())) continue;
    const ObjectPtr owner = objects[node->input()];
    const Location location = AttributeOf(owner.get(), node->s(attr::name));
    if (context.writes.Includes(location) || inspected.contains(location)) continue;
    const c10::IValue value = owner->getAttr(location.attribute);
    if (value.isObject()) {
      objects[node->output()] = value.toObject();
      continue;
    }
    Value*& constant = constants[location];
    if (constant == nullptr) constant = InsertSharedConstant(graph, value);
    if (constant == nullptr) continue;
    node->output()->replaceAllUsesWith(constant);
    ++changes;
  }
  return changes;
}

}  // namespace ltn
