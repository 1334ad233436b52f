#include "engine/ir/layouts.h"

#include <algorithm>
#include <unordered_map>
#include <vector>

#include "engine/ir/aliases.h"

namespace ltn {
namespace {

// The ATen operators not listed here give the same values for any strides. A custom operator may read strides.
bool ReadsStrides(const Node* node) {
  const std::string_view name = node->kind().toUnqualString();
  if (!node->kind().is_aten() && !node->kind().is_prim()) return !AllocatesResult(node) && !IsOwnCast(node);
  if (node->kind() == aten::view) return node->input(1)->type()->kind() != c10::TypeKind::ListType;
  // Random numbers are assigned to elements in memory order.
  if (ComparesIdentity(node) || DrawsRandomNumbers(node)) return true;
  return name.find("stride") != name.npos || name.find("resize") != name.npos ||
         name.find("is_contiguous") != name.npos ||
         Is(node, {"storage_offset", "sym_storage_offset", "view_as", "view_as_complex", "view_copy", "_unsafe_view",
                   "_reshape_alias", "set_", "is_set_to", "is_non_overlapping_and_dense", "id"});
}

// Whether the result's aliasing of the input is the same for all strides.
bool AliasingIgnoresStrides(Node* node) {
  if (Is(node, {"select", "slice", "narrow", "permute", "transpose", "t", "squeeze", "unsqueeze", "expand", "expand_as",
                "split", "split_with_sizes", "chunk", "ConstantChunk", "unbind", "detach", "type_as"}))
    return true;
  const Value* format = InputNamed(node, "memory_format");
  return AllocatesResult(node) || !node->blocks().empty() || BuildsContainer(node) || ExtractsItem(node) ||
         IsTypeRefinement(node) || IsOwnCast(node) || !MutatedInputs(node).empty() ||
         (Is(node, {"to"}) && (!format || IsNone(format))) ||
         Is(node, {"GetAttr", "size", "list", "items", "values", "keys"});
}

// In a loop, any node may run after any other, in a later iteration.
bool MayRunAfter(const Node* later, const Node* earlier) {
  for (const Node* outer = later->owningBlock()->owningNode(); outer; outer = outer->owningBlock()->owningNode()) {
    if (outer->kind() == prim::Loop && IsInside(earlier, outer)) return true;
  }
  return !later->isBefore(earlier);
}

// Whether the result's layout is independent of the layouts of the operands.
bool SetsOwnLayout(Node* node) { return Is(node, {"linear", "embedding"}) || !MutatedInputs(node).empty(); }

}  // namespace

bool IsSeenOnlyBy(Value* value, const Node* user) {
  Node* source = value->node();
  const auto looks = [&](const torch::jit::Use& use) { return use.user != user && !Is(use.user, {"size", "dim"}); };
  if (source->owningBlock() != user->owningBlock() || std::any_of(value->uses().begin(), value->uses().end(), looks))
    return false;
  if (!source->kind().is_aten() || source->outputs().size() != 1) return AllocatesResult(source);
  const std::vector<Value*> bases = AliasedInputs(source);
  return std::all_of(bases.begin(), bases.end(), [&](Value* base) {
    const bool is_sizes = base->type()->isSubtypeOf(*c10::ListType::ofInts());
    return !HasMemory(base->type()) || is_sizes || (IsTensor(base) && IsSeenOnlyBy(base, source));
  });
}

std::unordered_set<const Value*> FindObservedLayouts(Graph& graph, const ModuleTree& tree) {
  const Aliases aliases(tree, {graph.shared_from_this()});
  const std::vector<Node*> nodes = AllNodes(graph);
  std::unordered_map<const Region*, std::vector<const Node*>> writers;
  for (Node* node : nodes) {
    for (const Region* region : aliases.WrittenBy(node)) {
      if (region->kind == Region::kTensor) writers[region].push_back(node);
    }
  }
  const auto is_written_after = [&](Node* node) {
    const Regions results = aliases.Reachable(node->outputs());
    return std::any_of(results.begin(), results.end(), [&](const Region* region) {
      return std::ranges::any_of(writers[region], [&](const Node* writer) { return MayRunAfter(writer, node); });
    });
  };

  Regions observed;
  std::vector<Region*> unvisited;
  const auto observe = [&](const Regions& regions) {
    for (Region* region : regions) {
      if (region->kind == Region::kTensor && observed.insert(region).second) unvisited.push_back(region);
    }
  };
  observe(aliases.Escaping());
  for (Node* node : nodes) {
    if (node->inputs().empty()) continue;
    const bool shows = ReadsStrides(node) || (!AliasingIgnoresStrides(node) && is_written_after(node) &&
                                              !(IsTensor(node->input(0)) && IsSeenOnlyBy(node->input(0), node)));
    if (shows) observe(aliases.Reachable(node->inputs()));
  }
  while (!unvisited.empty()) {
    const Value* made_by = unvisited.back()->made_by;
    unvisited.pop_back();
    Node* source = made_by != nullptr ? const_cast<Value*>(made_by)->node() : nullptr;
    if (source != nullptr && !SetsOwnLayout(source)) observe(aliases.Reachable(source->inputs()));
  }

  std::unordered_set<const Value*> values;
  for (Node* node : nodes) {
    for (const Value* output : node->outputs()) {
      if (IsTensor(output) && Overlap(aliases.Of(output), observed)) values.insert(output);
    }
  }
  return values;
}

void ReplaceViews(Graph& graph, const Node* first_layer, const std::unordered_set<const Value*>& observed) {
  for (Node* view : NodesOf(graph, {"view"})) {
    const bool is_upstream = view->owningBlock() == graph.block() && view->isBefore(first_layer);
    const bool takes_sizes = view->input(1)->type()->kind() == c10::TypeKind::ListType;
    if (is_upstream || !takes_sizes) continue;
    // An observed input keeps PyTorch's strides, so `view` must stay, and fail wherever it fails in Python.
    if (observed.contains(view->input(0))) continue;
    view->replaceWithNewSymbol(aten::reshape);
    view->destroy();
  }
}

}  // namespace ltn
