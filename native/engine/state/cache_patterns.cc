#include "engine/state/cache_patterns.h"

#include <algorithm>
#include <map>
#include <sstream>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

namespace ltn {
namespace {

// For each attribute, the nodes that may assign it. Attributes that are also mutated in place are left out.
std::map<Location, std::vector<Node*>> FindAssignments(const Aliases& aliases, const Writes& writes,
                                                       const std::vector<GraphPtr>& graphs) {
  std::map<Location, std::vector<Node*>> assignments;
  for (const GraphPtr& graph : graphs) {
    for (Node* node : AllNodes(*graph)) {
      if (node->kind() != prim::SetAttr) continue;
      for (const Location& location : aliases.AccessedBy(node)) {
        if (!writes.changed_in_place.contains(location)) assignments[location].push_back(node);
      }
    }
  }
  return assignments;
}

const Value* Unrefined(const Value* value) {
  return IsTypeRefinement(value->node()) ? Unrefined(value->node()->input(0)) : value;
}

bool IsReadOf(const Aliases& aliases, const Value* value, const Location& location) {
  const Node* read = Unrefined(value)->node();
  return read->kind() == prim::GetAttr && aliases.AccessedBy(read) == Locations{location};
}

// A string that is equal for two blocks that run the same operators on the same constants. Inlining copies a statement
// once for each call of its function, and the copies may get different arguments.
std::string Fingerprint(Block* block) {
  std::vector<Node*> nodes;
  CollectNodes(block, nodes);
  std::unordered_set<const Node*> listed(nodes.begin(), nodes.end());
  std::unordered_map<const Value*, size_t> numbers;
  std::ostringstream text;
  text.precision(17);
  const auto print_id = [&](Value* value) { text << ' ' << numbers.try_emplace(value, numbers.size()).first->second; };
  for (size_t index = 0; index < nodes.size(); ++index) {
    Node* node = nodes[index];
    text << '\n' << node->kind().toQualString();
    if (node->hasAttribute(attr::name)) text << ' ' << node->s(attr::name);
    if (const auto constant = node->kind() == prim::Constant ? torch::jit::toIValue(node->output()) : std::nullopt) {
      constant->isTensor() ? text << constant->internalToPointer() : text << *constant;
    }
    for (Value* output : node->outputs()) print_id(output);
    for (Value* input : node->inputs()) {
      print_id(input);
      if (!listed.insert(input->node()).second) continue;
      nodes.push_back(input->node());
      for (Block* inner : input->node()->blocks()) CollectNodes(inner, nodes);
    }
  }
  return text.str();
}

std::optional<LazyFill> ReadLazyFill(const Aliases& aliases, Block* filling) {
  Node* branch = filling->owningNode();
  if (branch == nullptr || branch->kind() != prim::If) return std::nullopt;
  LazyFill fill{filling, nullptr, {}, {}};
  std::vector<Node*> nodes;
  for (Block* arm : branch->blocks()) CollectNodes(arm, nodes);
  for (Node* node : nodes) {
    const Locations targets = node->kind() == prim::SetAttr ? aliases.AccessedBy(node) : Locations();
    if (targets.empty()) continue;
    if (node->owningBlock() != filling || targets.size() > 1) return std::nullopt;
    if (fill.assigned.empty()) fill.first_assignment = node;
    if (!fill.assigned.emplace(*targets.begin(), node->input(1)).second) return std::nullopt;
  }
  const Block* skipping = branch->blocks()[branch->blocks()[0] == filling];
  for (size_t index = 0; index < branch->outputs().size(); ++index) {
    for (const auto& [location, value] : fill.assigned) {
      if (Unrefined(filling->outputs()[index]) == Unrefined(value) &&
          IsReadOf(aliases, skipping->outputs()[index], location)) {
        fill.filled_outputs.insert(index);
      }
    }
  }
  return fill;
}

// If the value is a chain of casts or device moves, returns the chain's input, provided that has no other use.
const Value* CastSource(const Value* value) {
  const Node* cast = value->node();
  if (!cast->kind().is_aten() || !Is(cast, {"to", "type_as"}) || SoleUser(cast->input(0)) == nullptr) return nullptr;
  const Value* earlier = CastSource(cast->input(0));
  return earlier != nullptr ? earlier : cast->input(0);
}

// Like CastSource, for a new list that one loop fills with a cast of each item of another list.
const Value* ListCastSource(const Value* list) {
  if (list->node()->kind() != prim::ListConstruct || !list->node()->inputs().empty()) return nullptr;
  std::vector<Node*> changes;
  for (const torch::jit::Use& use : list->uses()) {
    if (use.user->kind() != prim::SetAttr) changes.push_back(use.user);
  }
  if (changes.size() != 1 || changes[0]->kind() != aten::append) return nullptr;
  const Block* body = changes[0]->owningBlock();
  const Node* loop = body->owningNode();
  const Value* item = CastSource(changes[0]->input(1));
  if (loop == nullptr || loop->kind() != prim::Loop || item == nullptr) return nullptr;
  const Node* length = loop->input(0)->node();
  const Node* pick = item->node();
  const bool walks = length->kind() == aten::len && IsConstant(body->outputs()[0], true) &&
                     pick->kind() == aten::__getitem__ && pick->input(1) == body->inputs()[0] &&
                     pick->input(0) == length->input(0) && pick->input(0)->uses().size() == 2;
  return walks ? pick->input(0) : nullptr;
}

}  // namespace

std::map<const Node*, LazyFill> FindLazyFills(const Aliases& aliases, const Writes& writes,
                                              const std::vector<GraphPtr>& graphs) {
  const auto assignments = FindAssignments(aliases, writes, graphs);
  const auto is_only_filled_so = [&](const Location& location, Block* filling) {
    const auto found = assignments.find(location);
    return found != assignments.end() && std::all_of(found->second.begin(), found->second.end(), [&](Node* other) {
             Block* block = other->owningBlock();
             return block == filling || (ReadLazyFill(aliases, block) && Fingerprint(block) == Fingerprint(filling));
           });
  };
  std::map<const Node*, LazyFill> fills;
  for (const auto& [location, nodes] : assignments) {
    for (Node* node : nodes) {
      const auto fill = ReadLazyFill(aliases, node->owningBlock());
      if (fill && std::all_of(fill->assigned.begin(), fill->assigned.end(),
                              [&](auto& each) { return is_only_filled_so(each.first, fill->filling); })) {
        fills.emplace(fill->filling->owningNode(), *fill);
      }
    }
  }
  return fills;
}

std::set<const Node*> FindRecastReads(const Aliases& aliases, const Writes& writes,
                                      const std::vector<GraphPtr>& graphs) {
  std::set<const Node*> reads;
  for (const auto& [location, nodes] : FindAssignments(aliases, writes, graphs)) {
    std::vector<const Node*> own;
    for (const Node* node : nodes) {
      const Value* source = IsTensor(node->input(1)) ? CastSource(node->input(1)) : ListCastSource(node->input(1));
      const bool recasts = source != nullptr && source == Unrefined(source) && IsReadOf(aliases, source, location);
      if (recasts && node->sourceRange() == nodes.front()->sourceRange()) own.push_back(source->node());
    }
    if (own.size() == nodes.size()) reads.insert(own.begin(), own.end());
  }
  return reads;
}

}  // namespace ltn
