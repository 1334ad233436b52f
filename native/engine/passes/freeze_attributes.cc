#include <map>
#include <unordered_map>
#include <utility>
#include <vector>

#include "engine/passes/passes.h"

namespace ltn {
namespace {

// A constant is another tensor over the same memory, cut off from autograd. A method could ask about either.
Locations FindAskedAbout(Graph& graph, const ModuleTree& tree) {
  std::vector<Node*> questions = AllNodes(graph);
  std::erase_if(questions, [](const Node* node) {
    return !Is(node, {"requires_grad", "grad", "is_leaf"}) && !ComparesIdentity(node);
  });
  if (questions.empty()) return {};
  const Aliases aliases(tree, {graph.shared_from_this()});
  Locations asked;
  for (Node* question : questions) {
    for (const Region* region : aliases.Reachable(question->inputs())) {
      if (region->location) asked.insert(*region->location);
    }
  }
  return asked;
}

}  // namespace

int FreezeAttributes(Graph& graph, const PassContext& context) {
  const Locations asked = FindAskedAbout(graph, context.tree);
  std::unordered_map<const Value*, ObjectPtr> objects{{graph.inputs()[0], context.tree.root()}};
  std::map<Location, Value*> constants;
  const std::vector<Node*> nodes = AllNodes(graph);
  const torch::jit::WithInsertPoint at_start(*graph.nodes().begin());
  int changes = 0;
  for (Node* node : nodes) {
    if (node->kind() != prim::GetAttr || !objects.contains(node->input())) continue;
    const ObjectPtr owner = objects[node->input()];
    const Location location = AttributeOf(owner.get(), node->s(attr::name));
    if (context.writes.Includes(location) || asked.contains(location)) continue;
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
