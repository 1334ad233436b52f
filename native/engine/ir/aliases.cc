#include "engine/ir/aliases.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace ltn {
namespace {

using c10::TypeKind;

// Types nested deeper than this are assumed to hold anything. The limit is needed because classes can be recursive.
constexpr int kMaxTypeDepth = 16;

bool IsUnion(const c10::TypePtr& type) {
  return type->kind() == TypeKind::OptionalType || type->kind() == TypeKind::UnionType;
}

bool IsDynamicType(const c10::TypePtr& type) {
  const TypeKind kind = type->kind();
  return kind == TypeKind::AnyType || kind == TypeKind::AnyListType || kind == TypeKind::AnyTupleType ||
         kind == TypeKind::AnyClassType || kind == TypeKind::InterfaceType;
}

bool MayHold(const c10::TypePtr& whole, const c10::TypePtr& part, bool nested, int depth = 0) {
  if (IsDynamicType(whole) || depth > kMaxTypeDepth) return true;
  // Tuples and futures are covariant, so they can convert to wider types. Lists and dicts are invariant.
  const bool converts = part->kind() == TypeKind::TupleType || part->kind() == TypeKind::FutureType;
  if (whole->kind() == part->kind() && (converts || *c10::unshapedType(whole) == *c10::unshapedType(part))) return true;
  const auto inner = whole->containedTypes();
  return nested &&
         std::any_of(inner.begin(), inner.end(), [&](auto& each) { return MayHold(each, part, true, depth + 1); });
}

// Whether a value of this static type can refer to the region.
bool Fits(const Region& region, const c10::TypePtr& type) {
  if (IsUnion(type)) {
    const auto members = type->containedTypes();
    return std::any_of(members.begin(), members.end(), [&](auto& member) { return Fits(region, member); });
  }
  if (type->kind() == TypeKind::AnyType) return true;
  if (region.kind == Region::kTensor || type->kind() == TypeKind::TensorType) {
    return region.kind == Region::kTensor && type->kind() == TypeKind::TensorType;
  }
  if (region.kind == Region::kModule) return region.type->isSubtypeOf(*type);
  return !type->is_module() && (IsDynamicType(type) || MayHold(region.type, type, region.nested));
}

// True for a list of sizes, for example. Such a value reaches no other region, even if its region has fields.
bool HoldsOnlyScalars(const c10::TypePtr& type) {
  return type->kind() == TypeKind::ListType && !HasMemory(type->containedType(0));
}

// Here schemas can be trusted: TorchScript's list and dict operators declare their aliases, and ATen's return new
// lists.
bool ReturnsNewContainer(const Node* node, const Value* output) {
  const c10::FunctionSchema* schema = node->maybeSchema();
  if (!node->kind().is_aten() || schema == nullptr || output->offset() >= schema->returns().size()) return false;
  const c10::Argument& result = schema->returns()[output->offset()];
  const bool is_container = result.type()->kind() == TypeKind::ListType || result.type()->kind() == TypeKind::DictType;
  return is_container && (result.alias_info() == nullptr || result.alias_info()->beforeSets().empty());
}

}  // namespace

bool HasMemory(const c10::TypePtr& type) {
  const TypeKind kind = type->kind();
  if (kind == TypeKind::TensorType || kind == TypeKind::ListType || kind == TypeKind::DictType) return true;
  const auto inner = type->containedTypes();
  return kind == TypeKind::ClassType || IsDynamicType(type) || std::any_of(inner.begin(), inner.end(), HasMemory);
}

Aliases::Aliases(const ModuleTree& tree, const std::vector<GraphPtr>& graphs) : tree_(tree) {
  Region* root = ModuleRegion(tree.root().get());
  for (const GraphPtr& graph : graphs) {
    values_[graph->inputs()[0]] = {root};
    for (Value* argument : graph->inputs().slice(1)) Flow(MadeBy(argument, true), argument);
    CollectNodes(graph->block(), nodes_);
  }
  while (std::exchange(changed_, false)) {
    for (Node* node : nodes_) Visit(node);
  }
}

Region* Aliases::ModuleRegion(ModuleId module) {
  Region*& region = modules_[module];
  if (region != nullptr) return region;
  region = &regions_.emplace_back(Region{Region::kModule, module->type(), false, nullptr, std::nullopt, module, {}});
  for (const c10::ClassAttribute& attribute : module->type()->getAttributes()) {
    const ModuleId child = tree_.Child(module, attribute.getName());
    region->fields[attribute.getName()] =
        child != nullptr ? Regions{ModuleRegion(child)}
                         : UnknownContents(attribute.getType(), nullptr, AttributeOf(module, attribute.getName()));
  }
  return region;
}

// One region for all the tensors in a value of this type, and one for all its containers.
Regions Aliases::UnknownContents(const c10::TypePtr& type, const Value* made_by,
                                 const std::optional<Location>& location) {
  if (!HasMemory(type)) return {};
  const auto add = [&](Region::Kind kind) {
    return &regions_.emplace_back(Region{kind, type, true, made_by, location, nullptr, {}});
  };
  if (type->isSubtypeOf(*c10::OptionalType::ofTensor())) return {add(Region::kTensor)};
  Region* containers = add(Region::kContainer);
  Regions contents{containers};
  if (MayHold(type, c10::TensorType::get(), true)) contents.insert(add(Region::kTensor));
  return containers->fields[""] = contents;
}

const Regions& Aliases::MadeBy(const Value* value, bool nested) {
  const auto [made, is_new] = made_.try_emplace(value);
  if (!is_new) return made->second;
  if (!nested) {
    made->second = {
        &regions_.emplace_back(Region{Region::kContainer, value->type(), false, value, std::nullopt, nullptr, {}})};
  } else if (value->node()->kind() != prim::Constant) {
    made->second = UnknownContents(value->type(), value, std::nullopt);
  } else if (const auto constant = torch::jit::toIValue(value); constant && constant->isPtrType()) {
    made->second = UnknownContents(value->type(), nullptr, ConstantAt(*constant));
  }
  return made->second;
}

const Regions& Aliases::Of(const Value* value) const {
  static const auto* none = new Regions;
  const auto found = values_.find(value);
  return found == values_.end() ? *none : found->second;
}

Regions Aliases::Reachable(Regions regions) const {
  std::vector<Region*> unvisited(regions.begin(), regions.end());
  while (!unvisited.empty()) {
    const Region* region = unvisited.back();
    unvisited.pop_back();
    for (const auto& [name, held] : region->fields) {
      for (Region* each : held) {
        if (regions.insert(each).second) unvisited.push_back(each);
      }
    }
  }
  return regions;
}

Regions Aliases::Reachable(c10::ArrayRef<Value*> values) const {
  Regions regions;
  Regions flat;
  for (const Value* value : values)
    (HoldsOnlyScalars(value->type()) ? flat : regions).insert(Of(value).begin(), Of(value).end());
  regions = Reachable(std::move(regions));
  regions.merge(flat);
  return regions;
}

Regions Aliases::WrittenBy(Node* node) const {
  Regions written;
  for (Value* target : MutatedInputs(node)) {
    // Mutating a list does not mutate its items, except in ATen operators that write a list of tensors.
    const bool deep = IsOpaque(node) || IsTensor(target) || (node->maybeOperator() && node->maybeOperator()->isC10Op());
    written.merge(deep ? Reachable({target}) : Regions(Of(target)));
  }
  if (!IsOpaque(node)) std::erase_if(written, [](Region* region) { return region->kind == Region::kModule; });
  return written;
}

Regions Aliases::Escaping() const {
  Regions escaping{modules_.at(tree_.root().get())};
  for (Node* node : nodes_) {
    if (IsOpaque(node)) escaping.merge(Reachable(node->inputs()));
    if (node->kind() != prim::Constant) continue;
    // A constant list outlives the call too, with whatever is put into it.
    for (Region* constant : Of(node->output())) {
      for (const auto& [name, held] : constant->fields) {
        std::copy_if(held.begin(), held.end(), std::inserter(escaping, escaping.end()),
                     [](Region* region) { return !region->location; });
      }
    }
  }
  return Reachable(std::move(escaping));
}

Locations Aliases::AccessedBy(const Node* access) const {
  Locations locations;
  for (const Region* owner : Of(access->input(0))) {
    if (owner->kind == Region::kModule) locations.insert(AttributeOf(owner->module, access->s(attr::name)));
  }
  return locations;
}

void Aliases::Add(Regions& into, const Regions& more) {
  const size_t before = into.size();
  if (&into != &more) into.insert(more.begin(), more.end());
  changed_ |= into.size() != before;
}

void Aliases::Flow(const Regions& candidates, const Value* to) {
  if (candidates.empty() || !HasMemory(to->type())) return;
  Regions& known = values_[to];
  for (Region* region : candidates) {
    if (!known.contains(region) && Fits(*region, to->type())) changed_ |= known.insert(region).second;
  }
}

void Aliases::Visit(Node* node) {
  if (node->kind() == prim::If || node->kind() == prim::Loop) {
    ForEachPassedValue(node, [&](Value* from, Value* to) { Flow(Of(from), to); });
  } else if (IsTypeRefinement(node)) {
    Flow(Of(node->input(0)), node->output());
  } else if (node->kind() == prim::SetAttr) {
    for (Region* owner : Of(node->input(0))) Add(owner->fields[node->s(attr::name)], Of(node->input(1)));
  } else if (node->kind() == prim::GetAttr || ExtractsItem(node)) {
    for (Region* owner : Regions(Of(node->input(0)))) {
      if (node->kind() == prim::GetAttr) Flow(owner->fields[node->s(attr::name)], node->output());
      for (Value* output : node->outputs()) Flow(owner->fields[""], output);
    }
  } else if (BuildsContainer(node)) {
    const Regions& made = MadeBy(node->output(), false);
    Flow(made, node->output());
    for (Value* item : node->inputs()) Add((*made.begin())->fields[""], Of(item));
  } else {
    VisitOperator(node);
  }
}

void Aliases::VisitOperator(Node* node) {
  if (!AllocatesResult(node) && !MutatedInputs(node).empty()) {
    // A mutating operator may store its other inputs in its target, as `append` and `set_` do.
    const Regions inputs = Reachable(node->inputs());
    for (Region* target : WrittenBy(node)) {
      if (IsOpaque(node) && target->kind == Region::kTensor) continue;
      Regions others = inputs;
      std::erase_if(others, [&](Region* region) {
        return region == target || (target->kind == Region::kTensor && region->kind != Region::kTensor);
      });
      Add(target->fields[""], others);
    }
  }
  for (Value* output : node->outputs()) {
    if (!HasMemory(output->type())) continue;
    const Regions& made = MadeBy(output, true);
    const Regions aliased = Reachable(AliasedInputs(node));
    Flow(made, output);
    if (!ReturnsNewContainer(node, output)) Flow(aliased, output);
    for (Region* region : made) {
      if (region->kind == Region::kContainer && !HoldsOnlyScalars(output->type())) Add(region->fields[""], aliased);
    }
  }
}

}  // namespace ltn
