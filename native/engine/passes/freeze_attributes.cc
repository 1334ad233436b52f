#include <map>
#include <unordered_map>
#include <utility>

#include "engine/passes/passes.h"

namespace ltn {
namespace {

using c10::IValue;

// Calls visit(part) for each part of a value that can change in place.
template <class Visit>
void ForEachMutablePart(const IValue& value, const Visit& visit) {
  value.visit([&](const IValue& part) {
    if (part.isTensor() ? part.toTensor().defined() : part.isList() || part.isGenericDict() || part.isObject())
      visit(part);
    return part.isCustomClass();
  });
}

// Two attributes may be one tensor or list, or views of one storage, and then a write to either changes both.
IValue::HashAliasedIValues ChangingMemory(const ObjectPtr& root, const Writes& writes) {
  IValue::HashAliasedIValues memory;
  ForEachModule(root, [&](const ObjectPtr& module) {
    for (const auto& [type, name] : writes.changed_in_place) {
      if (type == module->type().get())
        ForEachMutablePart(module->getAttr(name), [&](auto& part) { memory.insert(part); });
    }
  });
  return memory;
}

}  // namespace

void FreezeAttributes(Graph& graph, const ObjectPtr& self, const ObjectPtr& root, const Writes& writes) {
  const IValue::HashAliasedIValues changing = ChangingMemory(root, writes);
  std::unordered_map<const Value*, ObjectPtr> objects{{graph.inputs()[0], self}};
  std::map<std::pair<const void*, std::string>, Value*> constants;
  const std::vector<Node*> nodes = AllNodes(graph);
  const torch::jit::WithInsertPoint at_start(*graph.nodes().begin());

  for (Node* node : nodes) {
    if (node->kind() != prim::GetAttr || !objects.contains(node->input())) continue;
    const ObjectPtr owner = objects[node->input()];
    const Location location = LocationOf(node);
    if (writes.assigned.contains(location) || writes.changed_in_place.contains(location)) continue;
    const IValue value = owner->getAttr(location.second);
    bool changes = false;
    if (!value.isModule()) ForEachMutablePart(value, [&](auto& part) { changes |= changing.contains(part); });
    if (changes) continue;
    if (value.isObject()) {
      objects[node->output()] = value.toObject();
      continue;
    }
    Value*& constant = constants[{owner.get(), location.second}];
    if (constant == nullptr) constant = torch::jit::tryInsertConstant(graph, value).value_or(nullptr);
    if (constant != nullptr) node->output()->replaceAllUsesWith(constant);
  }
}

}  // namespace ltn
