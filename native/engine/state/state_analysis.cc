#include "engine/state/state_analysis.h"

#include <algorithm>
#include <map>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "engine/state/cache_patterns.h"
#include "engine/state/origin.h"

namespace ltn {
namespace {

using LazyFills = std::map<const Node*, LazyFill>;

// Whether the operator replaces its target's contents without reading them.
bool Overwrites(const Node* node) { return Is(node, {"_set_item", "clear", "SetAttr"}); }

// A data-flow analysis that propagates each value's Origin through the methods to a fixed point. When a call starts,
// each written attribute's history is that attribute itself. An assignment replaces it by the new value's origin.
//
// A location is state if its history reaches a result, an error or a write, or if it receives the caller's values,
// which attribute() would expose. Every other written location is a cache.
class StateFinder {
 public:
  StateFinder(const Aliases& aliases, const Writes& writes, const LazyFills& fills, const std::set<const Node*>& recast)
      : aliases_(aliases), writes_(writes), fills_(fills), recast_(recast) {}

  void Run(const std::vector<GraphPtr>& graphs) {
    while (std::exchange(changed_, false)) {
      for (const GraphPtr& graph : graphs) {
        for (Value* argument : graph->inputs().slice(1)) values_[argument].values = values_[argument].arguments = true;
        slots_.clear();
        Visit(graph->block());
        for (Value* result : graph->outputs()) Observe(OriginOf(result, true));
      }
    }
  }

  const Locations& state() const { return state_; }
  // The lazy fills that turned out to depend on the call. state() is valid only if there are none.
  const std::set<const Node*>& refuted() const { return refuted_; }

 private:
  // The origins of the attributes that this call has assigned so far.
  using Slots = std::map<Location, Origin>;

  static Origin SlotIn(const Slots& slots, const Location& location) {
    const auto found = slots.find(location);
    if (found != slots.end()) return found->second;
    Origin earlier;
    earlier.history = {location};
    return earlier;
  }

  // Merges the slots of two control-flow paths, and returns whether `into` changed.
  static bool JoinSlots(Slots& into, const Slots& other) {
    bool changed = false;
    for (const auto& [location, origin] : other) changed |= into.try_emplace(location, SlotIn({}, location)).second;
    for (auto& [location, origin] : into) changed |= origin.Join(SlotIn(other, location));
    return changed;
  }

  void Add(Origin& into, const Origin& more) { changed_ |= into.Join(more); }
  void Observe(const Origin& origin) { state_.insert(origin.history.begin(), origin.history.end()); }

  // `field` selects one attribute of an object, so that a field of sizes is not tainted by a field of images beside it.
  void JoinChanges(Origin& into, Region* region, const std::string* field) {
    if (region->location && writes_.changed_in_place.contains(*region->location))
      into.history.insert(*region->location);
    for (const auto& [name, change] : changes_[region]) {
      if (field == nullptr || name.empty() || name == *field) into.Join(change);
    }
  }

  Origin OriginOf(Value* value, bool deep, const std::string* field = nullptr) {
    Origin origin = values_[value];
    for (Region* region : deep ? aliases_.Reachable({value}) : aliases_.Of(value)) JoinChanges(origin, region, field);
    return origin;
  }

  // The origin of the conditions that decide whether the current node runs. A branch that contains `made_by` is left
  // out, because memory allocated inside a branch does not exist outside it.
  Origin Control(const Value* made_by = nullptr) const {
    Origin control;
    for (const auto& [branch, condition] : conditions_) {
      if (made_by == nullptr || !IsInside(made_by->node(), branch)) control.Join(condition);
    }
    return control;
  }

  void Visit(Block* block) {
    for (Node* node : block->nodes()) {
      if (node->kind() == prim::If) {
        VisitIf(node);
      } else if (node->kind() == prim::Loop) {
        VisitLoop(node);
      } else if (node->kind() == prim::GetAttr) {
        VisitRead(node);
      } else {
        if (node->kind() == prim::SetAttr) VisitAssignment(node);
        if (node->kind() == prim::RaiseException) VisitRaise(node);
        VisitOperator(node);
      }
    }
  }

  void VisitIf(Node* node) {
    const Origin tested = OriginOf(node->input(0), true);
    Origin condition = tested.AsCondition();
    // An assertion selects no value; it only decides whether the call fails. VisitRaise handles its history.
    const bool asserts = std::any_of(node->blocks().begin(), node->blocks().end(), Raises);
    if (asserts) condition.values = condition.sized_by_values = condition.control_dependent = false;
    conditions_.emplace_back(node, condition);
    Slots other = slots_;
    Visit(node->blocks()[0]);
    std::swap(slots_, other);
    Visit(node->blocks()[1]);
    conditions_.pop_back();
    // The assignments in an arm that raises never reach the code after the If.
    if (Raises(node->blocks()[1])) slots_ = other;
    if (!asserts) JoinSlots(slots_, other);

    const auto fill = fills_.find(node);
    if (fill != fills_.end()) CheckFill(node, fill->second, tested);
    ForEachPassedValue(node, [&](Value* from, Value* to) {
      if (fill != fills_.end() && fill->second.filled_outputs.contains(to->offset())) {
        return Add(values_[to], values_[fill->second.filling->outputs()[to->offset()]]);
      }
      Add(values_[to], values_[from]);
      Add(values_[to], condition);
    });
  }

  // If the test reads only attributes that the fill assigns, and the fill always computes the same values, then the
  // attributes hold those values after the If in every call, whichever arm ran.
  void CheckFill(const Node* node, const LazyFill& fill, Origin tested) {
    for (const auto& [location, value] : fill.assigned) {
      tested.history.erase(location);
      slots_[location] = OriginOf(value, true);
      if (!slots_[location].IsInvariant()) refuted_.insert(node);
    }
    if (!tested.IsInvariant()) refuted_.insert(node);
  }

  void VisitLoop(Node* node) {
    Block* body = node->blocks()[0];
    Origin tested = OriginOf(node->input(0), true);
    tested.Join(OriginOf(node->input(1), true));
    tested.Join(OriginOf(body->outputs()[0], true));
    const Origin condition = tested.AsCondition();
    Add(values_[body->inputs()[0]], condition);
    // The body may run any number of times, including zero.
    Slots& around = loops_.try_emplace(node, slots_).first->second;
    changed_ |= JoinSlots(around, slots_);
    slots_ = around;
    conditions_.emplace_back(node, condition);
    Visit(body);
    conditions_.pop_back();
    changed_ |= JoinSlots(around, slots_);
    slots_ = around;
    ForEachPassedValue(node, [&](Value* from, Value* to) {
      Add(values_[to], values_[from]);
      Add(values_[to], condition);
    });
  }

  void VisitRead(Node* node) {
    Add(values_[node->output()], OriginOf(node->input(0), false, &node->s(attr::name)));
    if (recast_.contains(node)) return;
    for (const Location& location : aliases_.AccessedBy(node)) {
      if (writes_.assigned.contains(location)) Add(values_[node->output()], SlotIn(slots_, location));
    }
  }

  void VisitAssignment(Node* node) {
    const Locations targets = aliases_.AccessedBy(node);
    if (targets.empty() || fills_.contains(node->owningBlock()->owningNode())) {
      for (const Location& location : targets) slots_[location] = OriginOf(node->input(1), true);
      return;
    }
    for (const Location& location : targets) {
      Origin stored = OriginOf(node->input(1), true);
      stored.Join(values_[node->input(0)]);
      stored.Join(Control());
      Store(location, stored);
      if (targets.size() > 1) stored.Join(SlotIn(slots_, location));
      slots_[location] = stored;
    }
  }

  void Store(const Location& location, const Origin& origin) {
    Observe(origin);
    if (origin.values) state_.insert(location);
  }

  // Whether a call fails is part of its result. The exception is a lazy fill's checks before its first assignment.
  void VisitRaise(Node* node) {
    for (const auto& [branch, condition] : conditions_) {
      const auto fill = fills_.find(branch);
      const bool checks_fill =
          fill != fills_.end() && IsInside(node, fill->second.filling) && node->isBefore(fill->second.first_assignment);
      if (!checks_fill) Observe(condition);
    }
  }

  void VisitOperator(Node* node) {
    const auto origin_of = [&](Value* value, bool deep) { return OriginOf(value, deep); };
    const Origin result = node->outputs().empty() ? Origin() : OriginOfResult(node, 0, origin_of);
    for (Value* output : node->outputs()) {
      Origin own = result;
      if (IsDictName(output)) own.values = result.sized_by_values;
      Add(values_[output], own);
    }
    for (Region* region : aliases_.WrittenBy(node)) {
      const bool sets_field = node->kind() == prim::SetAttr;
      Origin change = sets_field ? values_[node->input(1)] : OriginOfResult(node, Overwrites(node), origin_of);
      change.Join(Control(region->made_by));
      // Writing a tensor's elements leaves its sizes alone.
      if (region->kind == Region::kTensor && AllocatesResult(node)) change.sized_by_values = false;
      Add(changes_[region][sets_field ? node->s(attr::name) : ""], change);
      if (!region->location) continue;
      if (sets_field) change.Join(OriginOf(node->input(1), true));
      Store(*region->location, change);
      if (!Overwrites(node)) state_.insert(*region->location);
    }
  }

  const Aliases& aliases_;
  const Writes& writes_;
  const LazyFills& fills_;
  const std::set<const Node*>& recast_;
  std::unordered_map<const Value*, Origin> values_;
  // What has been written into each region, by field.
  std::unordered_map<const Region*, std::map<std::string, Origin>> changes_;
  Slots slots_;
  std::unordered_map<const Node*, Slots> loops_;
  // The conditions of the branches and loops around the current node, outermost first.
  std::vector<std::pair<const Node*, Origin>> conditions_;
  Locations state_;
  std::set<const Node*> refuted_;
  bool changed_ = true;
};

Locations FindState(const Aliases& aliases, const Writes& writes, const std::vector<GraphPtr>& graphs) {
  LazyFills fills = FindLazyFills(aliases, writes, graphs);
  const std::set<const Node*> recast = FindRecastReads(aliases, writes, graphs);
  // Assume that every lazy fill is a cache. If the analysis refutes some, repeat it without them.
  while (true) {
    StateFinder finder(aliases, writes, fills, recast);
    finder.Run(graphs);
    if (finder.refuted().empty()) return finder.state();
    for (const Node* branch : finder.refuted()) fills.erase(branch);
  }
}

bool Touches(const Aliases& aliases, Node* node, const Locations& state) {
  Locations read = node->kind() == prim::GetAttr ? aliases.AccessedBy(node) : Locations();
  if (node->kind() == prim::Constant) {
    for (const Region* region : aliases.Of(node->output())) read.insert(*region->location);
  }
  return std::any_of(read.begin(), read.end(), [&](const Location& each) { return state.contains(each); });
}

}  // namespace

StateAnalysis AnalyseState(const ModuleTree& tree, const std::vector<GraphPtr>& graphs) {
  const Aliases aliases(tree, graphs);
  const Locations read_gradients = FindReadGradients(aliases, graphs);
  StateAnalysis analysis{{}, std::vector<MethodState>(graphs.size())};
  std::vector<Writes> by_method(graphs.size());
  // Writes by opaque code or a backward pass have no origin to follow, so they always count as state.
  Writes unseen;
  for (size_t index = 0; index < graphs.size(); ++index) {
    for (Node* node : AllNodes(*graphs[index])) {
      AddWrites(tree, aliases, read_gradients, node, by_method[index]);
      if (IsOpaque(node) || MutatedInputs(node).empty()) AddWrites(tree, aliases, read_gradients, node, unseen);
    }
    analysis.writes.assigned.merge(Locations(by_method[index].assigned));
    analysis.writes.changed_in_place.merge(Locations(by_method[index].changed_in_place));
  }
  const Regions escaping = aliases.Escaping();
  for (size_t index = 0; index < graphs.size(); ++index) {
    Regions at_risk = escaping;
    for (Node* node : AllNodes(*graphs[index])) at_risk.merge(aliases.WrittenBy(node));
    std::erase_if(at_risk, [](const Region* region) { return region->kind != Region::kTensor; });
    for (Value* argument : graphs[index]->inputs().slice(1)) {
      analysis.methods[index].writes_argument.push_back(Overlap(aliases.Reachable({argument}), at_risk));
    }
  }
  if (!analysis.writes.Any()) return analysis;

  Locations state = FindState(aliases, analysis.writes, graphs);
  state.merge(unseen.assigned);
  state.merge(unseen.changed_in_place);
  for (const Location& location : Locations(state)) {
    if (analysis.writes.changed_in_place.contains(location)) state.merge(tree.SharingWith(location));
  }
  for (size_t index = 0; index < graphs.size(); ++index) {
    MethodState& method = analysis.methods[index];
    std::copy_if(state.begin(), state.end(), std::inserter(method.writes, method.writes.end()),
                 [&](const Location& location) { return by_method[index].Includes(location); });
    const std::vector<Node*> nodes = AllNodes(*graphs[index]);
    method.reads = std::any_of(nodes.begin(), nodes.end(), [&](Node* node) { return Touches(aliases, node, state); });
  }
  return analysis;
}

}  // namespace ltn
