#include "engine/script/writes.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>
#include <utility>
#include <vector>

namespace ltn {
namespace {

using c10::TypeKind;

// What a value depends on.
struct Origin {
  // The values of the inputs, or chance. Their sizes, dtypes and devices do not count.
  bool inputs = false;
  // Its own sizes or length depend on those too.
  bool sized_by_inputs = false;
  // Written attributes that it merely copies or casts, which changes nothing the second time.
  Locations copies;
  Locations computed_from;
};

bool IsModuleAccess(const Node* node, c10::Symbol kind) {
  return node->kind() == kind && IsModule(node->input(0)) && node->input(0)->type()->kind() == TypeKind::ClassType;
}

bool AsksKind(const Node* node) {
  return Is(node, {"dtype", "device", "layout", "is_cuda", "is_floating_point", "isinstance", "__is__", "__isnot__"});
}

bool AsksSize(const Node* node) {
  // Which constant keys a dict has is part of its structure, as a length is.
  if (Is(node, {"__contains__"})) {
    return node->input(0)->type()->kind() == TypeKind::DictType && node->input(1)->node()->kind() == prim::Constant;
  }
  return Is(node, {"size", "dim", "len", "numel", "shape", "keys", "_shape_as_tensor", "zeros_like", "ones_like",
                   "empty_like", "full_like", "new_zeros", "new_ones", "new_empty", "new_full"});
}

// The name in `for name, item in dict.items()`, which tells no more than keys() does.
bool IsDictName(const Value* value) {
  const Node* unpack = value->node();
  if (unpack->kind() != prim::TupleUnpack || value->offset() != 0 || value->type()->kind() != TypeKind::StringType)
    return false;
  const Node* pick = unpack->input()->node();
  return Is(pick, {"__getitem__"}) && Is(pick->input(0)->node(), {"items"});
}

bool SizesFromValues(const Node* node) {
  return Is(node, {"nonzero", "nonzero_numpy", "argwhere", "masked_select", "index", "_unique2", "unique_dim",
                   "unique_consecutive", "repeat_interleave", "bincount", "nms", "tensor_split"}) ||
         (Is(node, {"where"}) && node->inputs().size() == 1);
}

bool Copies(const Node* node) {
  // Picking an item by a constant index can reorder a list; a loop's index walks it.
  if (Is(node, {"__getitem__"})) return node->input(1)->node()->kind() != prim::Constant;
  return Is(node, {"to", "type_as", "contiguous", "clone", "detach", "unchecked_cast", "unchecked_unwrap_optional",
                   "ListConstruct", "append", "GetAttr"});
}

bool Overwrites(const Node* node) { return Is(node, {"zero_", "fill_", "copy_", "_set_item", "clear", "SetAttr"}); }

// Numbers and flags can become sizes; the elements of tensors cannot, but for the operators above.
bool IsNumeric(const c10::TypePtr& type) {
  const auto inner = type->containedTypes();
  const TypeKind kind = type->kind();
  if (kind == TypeKind::TensorType || kind == TypeKind::ClassType || kind == TypeKind::NoneType ||
      kind == TypeKind::StringType)
    return false;
  if (type->kind() == TypeKind::DictType) return IsNumeric(inner[1]);
  return inner.empty() || std::any_of(inner.begin(), inner.end(), IsNumeric);
}

bool Raises(Block* block) {
  return std::any_of(block->nodes().begin(), block->nodes().end(),
                     [](Node* node) { return node->kind() == prim::RaiseException; });
}

class StateFinder {
 public:
  StateFinder(const Aliases& aliases, const Writes& writes) : aliases_(aliases), written_(writes.assigned) {
    Merge(written_, writes.changed_in_place);
  }

  bool HasState(const std::vector<GraphPtr>& graphs) {
    for (const GraphPtr& graph : graphs) {
      for (Value* input : graph->inputs().slice(1)) {
        values_[input].inputs = true;
        MarkFields(input->type(), 0);
      }
    }
    while (std::exchange(changed_, false)) {
      for (const GraphPtr& graph : graphs) {
        guarded_assignments_.clear();
        Visit(graph->block(), {});
      }
    }
    return std::any_of(attributes_.begin(), attributes_.end(),
                       [&](auto& each) { return each.second.inputs || FeedsItself(each.first); });
  }

 private:
  void Add(Origin& into, const Origin& more) {
    changed_ |= (more.inputs && !into.inputs) || (more.sized_by_inputs && !into.sized_by_inputs);
    into.inputs |= more.inputs;
    into.sized_by_inputs |= more.sized_by_inputs;
    changed_ |= Merge(into.copies, more.copies);
    changed_ |= Merge(into.computed_from, more.computed_from);
  }

  static void Join(Origin& into, const Origin& more, bool as_copy) {
    into.inputs |= more.inputs;
    into.sized_by_inputs |= more.sized_by_inputs;
    Merge(as_copy ? into.copies : into.computed_from, more.copies);
    Merge(into.computed_from, more.computed_from);
  }

  void MarkFields(const c10::TypePtr& type, int depth) {
    if (const auto* declared = type->castRaw<c10::ClassType>()) {
      for (const auto& field : declared->getAttributes()) fields_[{declared, field.getName()}].inputs = true;
    }
    if (depth > 16) return;
    for (const c10::TypePtr& inner : type->containedTypes()) MarkFields(inner, depth + 1);
  }

  // Fields are followed one by one, so that sizes stay clean beside the images they belong to.
  void JoinFields(Origin& into, const c10::TypePtr& type, int depth) {
    for (const auto& [field, origin] : fields_) {
      if (field.first == type.get()) Join(into, origin, true);
    }
    if (depth > 16) return;
    for (const c10::TypePtr& inner : type->containedTypes()) JoinFields(into, inner, depth + 1);
  }

  // `control` is what decides whether the block runs.
  void Visit(Block* block, const Origin& control) {
    for (Node* node : block->nodes()) {
      if (node->kind() == prim::If || node->kind() == prim::Loop) {
        VisitBranches(node, control);
      } else if (IsModuleAccess(node, prim::GetAttr)) {
        if (written_.contains(LocationOf(node))) Add(values_[node->output()], {false, false, {LocationOf(node)}, {}});
      } else if (IsModuleAccess(node, prim::SetAttr)) {
        VisitAssignment(node, control);
      } else {
        VisitOperator(node, control);
      }
    }
  }

  void VisitBranches(Node* node, Origin control) {
    Origin condition;
    Join(condition, values_[node->input(0)], false);
    if (node->kind() == prim::Loop) {
      Join(condition, values_[node->input(1)], false);
      Join(condition, values_[node->blocks()[0]->outputs()[0]], false);
    } else if (std::any_of(node->blocks().begin(), node->blocks().end(), Raises)) {
      // An assertion chooses nothing.
      condition = {};
    }
    condition.sized_by_inputs = condition.inputs;
    Join(control, condition, false);
    for (Block* block : node->blocks()) Visit(block, control);
    ForEachPassedValue(node, [&](Value* from, Value* to) {
      Add(values_[to], values_[from]);
      Add(values_[to], condition);
    });
  }

  void VisitAssignment(Node* node, const Origin& control) {
    const Location location = LocationOf(node);
    Origin origin = values_[node->input(1)];
    JoinFields(origin, node->input(1)->type(), 0);
    origin.inputs |= control.inputs;
    // One assignment that its own attribute guards fills a cache; two can toggle it.
    if (control.computed_from.contains(location) && !guarded_assignments_.insert(location).second) {
      origin.computed_from.insert(location);
    }
    Add(attributes_[location], origin);
  }

  Origin ResultOf(Node* node, size_t first_input) {
    Origin origin;
    if (AsksKind(node)) return origin;
    const bool copies = Copies(node) || Overwrites(node);
    for (size_t index = first_input; index < node->inputs().size(); ++index) {
      Origin input = values_[node->input(index)];
      if (index == 0 && AsksSize(node)) input.inputs = input.sized_by_inputs;
      if (index > 0 && Is(node, {"to", "type_as"})) continue;
      input.sized_by_inputs |= input.inputs && (SizesFromValues(node) || IsNumeric(node->input(index)->type()));
      Join(origin, input, copies);
    }
    const bool dormant = InputNamed(node, "train") != nullptr && IsConstant(InputNamed(node, "train"), false);
    origin.inputs |= node->isNondeterministic() && !dormant && !Is(node, {"scaled_dot_product_attention"});
    return origin;
  }

  void VisitOperator(Node* node, const Origin& control) {
    Origin origin = ResultOf(node, 0);
    if (node->kind() == prim::GetAttr) Join(origin, fields_[LocationOf(node)], true);
    for (Value* output : node->outputs()) {
      Origin own = origin;
      if (IsDictName(output)) own.inputs = origin.sized_by_inputs;
      Add(values_[output], own);
    }

    for (Value* target : MutatedInputs(node)) {
      Origin change = Overwrites(node) ? ResultOf(node, 1) : origin;
      change.inputs |= control.inputs;
      change.sized_by_inputs = target->type()->kind() != TypeKind::TensorType && control.inputs;
      // A module behind an interface is analysed by itself.
      if (node->kind() == prim::CallMethod && IsModule(node->input(0))) continue;
      for (const Location& location : aliases_.ChangedThrough(target)) {
        Add(attributes_[location], change);
        if (!Overwrites(node)) Add(attributes_[location], {false, false, {}, {location}});
      }
      if (node->kind() == prim::SetAttr) {
        Add(fields_[LocationOf(node)], ResultOf(node, 1));
        Add(fields_[LocationOf(node)], {control.inputs, control.inputs, {}, {}});
        continue;
      }
      change.sized_by_inputs |= origin.sized_by_inputs && target->type()->kind() != TypeKind::TensorType;
      std::set<Value*> seen;
      AddToBases(target, change, seen);
    }
  }

  void AddToBases(Value* value, const Origin& change, std::set<Value*>& seen) {
    if (!seen.insert(value).second) return;
    Add(values_[value], change);
    for (Value* base : aliases_.Bases(value)) AddToBases(base, change, seen);
  }

  // Whether an attribute's next value depends on its last one, other than by being a copy of it.
  bool FeedsItself(const Location& start) const {
    const auto sources = [&](const Location& location) {
      const auto found = attributes_.find(location);
      if (found == attributes_.end()) return Locations();
      Locations all = found->second.copies;
      all.erase(location);
      Merge(all, found->second.computed_from);
      return all;
    };
    Locations reached = sources(start);
    for (bool grew = true; std::exchange(grew, false);) {
      for (const Location& location : Locations(reached)) grew |= Merge(reached, sources(location));
    }
    return reached.contains(start);
  }

  const Aliases& aliases_;
  Locations written_;
  std::unordered_map<const Value*, Origin> values_;
  std::map<Location, Origin> fields_;
  std::map<Location, Origin> attributes_;
  Locations guarded_assignments_;
  bool changed_ = true;
};

}  // namespace

Writes FindWrites(const std::vector<GraphPtr>& graphs) {
  Writes writes;
  std::vector<Value*> mutated;
  for (const GraphPtr& graph : graphs) {
    for (Node* node : AllNodes(*graph)) {
      if (IsModuleAccess(node, prim::SetAttr)) writes.assigned.insert(LocationOf(node));
      for (Value* value : MutatedInputs(node)) mutated.push_back(value);
    }
  }
  if (mutated.empty() && !writes.Any()) return writes;
  const Aliases aliases(graphs);
  for (Value* value : mutated) Merge(writes.changed_in_place, aliases.ChangedThrough(value));
  writes.state = writes.Any() && StateFinder(aliases, writes).HasState(graphs);
  return writes;
}

}  // namespace ltn
