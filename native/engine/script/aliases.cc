#include "engine/script/aliases.h"

#include <algorithm>
#include <set>
#include <vector>

namespace ltn {
namespace {

using c10::TypeKind;

bool IsTensor(const Value* value) { return value->type()->kind() == TypeKind::TensorType; }

bool HasMemory(const c10::TypePtr& type) {
  const TypeKind kind = type->kind();
  if (kind == TypeKind::ClassType) return !type->is_module();
  if (kind == TypeKind::TensorType || kind == TypeKind::ListType || kind == TypeKind::DictType) return true;
  const auto inner = type->containedTypes();
  return kind == TypeKind::AnyType || std::any_of(inner.begin(), inner.end(), HasMemory);
}

bool HasMemory(const Value* value) { return HasMemory(value->type()); }

bool MayContain(const c10::TypePtr& whole, const c10::TypePtr& part, int depth = 0) {
  if (whole->kind() == TypeKind::AnyType || depth > 16) return true;
  if (*c10::unshapedType(whole) == *c10::unshapedType(part)) return true;
  const auto inner = whole->containedTypes();
  return std::any_of(inner.begin(), inner.end(), [&](auto& each) { return MayContain(each, part, depth + 1); });
}

// These may return their first argument itself, though their schemas do not say so.
bool MayReturnInput(const Node* node) {
  return Is(node, {"dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout", "type_as", "to_dense",
                   "data", "atleast_1d", "atleast_2d", "atleast_3d", "unchecked_cast", "unchecked_unwrap_optional",
                   "_unwrap_optional"});
}

}  // namespace

Location LocationOf(const Node* access) {
  return {access->input(0)->type()->castRaw<c10::ClassType>(), access->s(attr::name)};
}

bool Merge(Locations& into, const Locations& more) {
  const size_t before = into.size();
  if (&into != &more) into.insert(more.begin(), more.end());
  return into.size() != before;
}

bool ExtractsPart(const Node* node) {
  return Is(node, {"__getitem__", "pop", "get", "setdefault", "popitem", "TupleIndex", "TupleUnpack", "ListUnpack",
                   "GetAttr", "wait"});
}

std::vector<Value*> MutatedInputs(Node* node) {
  if (node->kind() == prim::SetAttr)
    return IsModule(node->input(0)) ? std::vector<Value*>() : std::vector{node->input(0)};
  // What a method of a C++ class, or one behind an interface, does to its arguments cannot be seen.
  if (node->kind() == prim::CallMethod) return node->inputs().vec();
  const c10::FunctionSchema* schema = node->maybeSchema();
  if (schema == nullptr) return {};
  // Normalisation updates its running statistics without its schema saying so.
  const Value* training = Is(node, {"batch_norm", "native_batch_norm"}) ? InputNamed(node, "training")
                          : Is(node, {"instance_norm"})                 ? InputNamed(node, "use_input_stats")
                                                                        : nullptr;
  if (training != nullptr && !IsConstant(training, false)) {
    return {InputNamed(node, "running_mean"), InputNamed(node, "running_var")};
  }
  std::vector<Value*> mutated;
  for (size_t index = 0; index < std::min(schema->arguments().size(), node->inputs().size()); ++index) {
    const c10::AliasInfo* alias = schema->arguments()[index].alias_info();
    if (alias != nullptr && alias->isWrite()) mutated.push_back(node->input(index));
  }
  return mutated;
}

Aliases::Aliases(const std::vector<GraphPtr>& graphs) {
  std::vector<Node*> nodes;
  for (const GraphPtr& graph : graphs) CollectNodes(graph->block(), nodes);
  while (std::exchange(changed_, false)) {
    for (Node* node : nodes) Visit(node);
  }
}

Locations Aliases::ChangedThrough(const Value* value) const {
  const auto found = values_.find(value);
  if (found == values_.end()) return {};
  Locations changed;
  for (const Location& location : found->second.is) {
    if (MayContain(location.first->getAttribute(location.second), value->type())) changed.insert(location);
  }
  return changed;
}

const std::set<Value*>& Aliases::Bases(const Value* value) const {
  static const auto* none = new std::set<Value*>;
  const auto found = values_.find(value);
  return found == values_.end() ? *none : found->second.bases;
}

void Aliases::Same(Value* from, Value* to) {
  if (!HasMemory(from) || !HasMemory(to)) return;
  Add(values_[to].is, values_[from].is);
  Add(values_[to].holds, values_[from].holds);
  values_[to].bases.insert(from);
}

void Aliases::Extract(Value* container, Value* part) {
  Same(container, part);
  if (HasMemory(part)) Add(values_[part].is, values_[container].holds);
}

void Aliases::Insert(Value* part, Value* container) {
  if (part == container || !HasMemory(part) || !HasMemory(container) || IsTensor(container)) return;
  Locations inside = values_[part].is;
  Merge(inside, values_[part].holds);
  Add(values_[container].holds, inside);
  for (const Location& location : ChangedThrough(container)) Add(stored_[location].holds, inside);
}

void Aliases::Visit(Node* node) {
  const bool accesses = node->kind() == prim::GetAttr || node->kind() == prim::SetAttr;
  if (!accesses || !IsModule(node->input(0)) || node->input(0)->type()->kind() != TypeKind::ClassType) {
    return VisitOperator(node);
  }
  Value* value = node->kind() == prim::GetAttr ? node->output() : node->input(1);
  if (!HasMemory(value)) return;
  const Location location = LocationOf(node);
  Reach& stored = stored_[location];
  Reach& reach = values_[value];
  if (node->kind() == prim::GetAttr) {
    Add(reach.is, {location});
    Add(reach.is, stored.is);
    Add(reach.holds, stored.holds);
  } else {
    Add(stored.is, reach.is);
    Add(stored.holds, reach.holds);
  }
}

void Aliases::VisitOperator(Node* node) {
  if (node->kind() == prim::If || node->kind() == prim::Loop) {
    return ForEachPassedValue(node, [&](Value* from, Value* to) { Same(from, to); });
  }
  const std::vector<Value*> mutated = MutatedInputs(node);
  const c10::FunctionSchema* schema = node->maybeSchema();
  const auto annotated = [&](size_t index) {
    return schema == nullptr || index >= schema->arguments().size() ||
           schema->arguments()[index].alias_info() != nullptr;
  };
  const bool returns_alias = schema == nullptr || std::any_of(schema->returns().begin(), schema->returns().end(),
                                                              [](auto& each) { return each.alias_info() != nullptr; });
  for (size_t index = 0; index < node->inputs().size(); ++index) {
    Value* input = node->input(index);
    for (Value* container : mutated) Insert(input, container);
    const bool is_mutated = std::find(mutated.begin(), mutated.end(), input) != mutated.end();
    for (Value* output : node->outputs()) {
      if (ExtractsPart(node)) {
        Extract(input, output);
      } else if (index == 0 && MayReturnInput(node)) {
        Same(input, output);
      } else if (IsTensor(output) || is_mutated) {
        if (returns_alias && annotated(index)) Same(input, output);
      } else if (annotated(index) || !IsTensor(input)) {
        Insert(input, output);
      }
    }
  }
}

}  // namespace ltn
