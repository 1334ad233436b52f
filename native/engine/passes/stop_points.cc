#include <algorithm>
#include <vector>

#include "engine/kernels/registry.h"
#include "engine/passes/passes.h"

namespace ltn {
namespace {

// A stop point costs about a twentieth of the cheapest operator.
constexpr int kOperatorsBetweenStops = 4;

// The last top-level node that may write the model, or that contains such a node. Null if there is none.
Node* FindLastWrite(Graph& graph, const PassContext& context) {
  if (!context.writes.Any()) return nullptr;
  const Aliases aliases(context.tree, {graph.shared_from_this()});
  // LiftWrittenConstants has made a trace's written constants into inputs, which look like arguments here.
  const bool writes_constants =
      std::ranges::any_of(context.writes.changed_in_place, [](const Location& each) { return each.module == nullptr; });
  Node* last = nullptr;
  for (Node* node : AllNodes(graph)) {
    Writes own;
    AddWrites(context.tree, aliases, context.writes.changed_in_place, node, own);
    if (own.Any() || IsOpaque(node) || (writes_constants && !MutatedInputs(node).empty())) last = node;
  }
  while (last != nullptr && last->owningBlock() != graph.block()) last = last->owningBlock()->owningNode();
  return last;
}

void AddToBlock(Block* block, Node* start) {
  Graph& graph = *block->owningGraph();
  const auto stop_before = [&](Node* node) { graph.create(OwnOperator("stop_point"), 0)->insertBefore(node); };
  int operators = 0;
  for (Node* node = start; node != block->return_node(); node = node->next()) {
    if (node->hasAttribute(attr::Subgraph)) {
      node->g_(attr::Subgraph, node->g(attr::Subgraph)->copy());
      AddToBlock(node->g(attr::Subgraph)->block(), node->g(attr::Subgraph)->nodes().front());
    }
    for (Block* inner : node->blocks()) {
      AddToBlock(inner, inner->nodes().front());
      if (node->kind() == prim::Loop) stop_before(inner->nodes().front());
    }
    const bool computes = !node->kind().is_prim() && std::ranges::any_of(node->outputs(), IsTensor);
    if (computes && operators++ > 0 && operators % kOperatorsBetweenStops == 1) stop_before(node);
  }
}

}  // namespace

void AddStopPoints(Graph& graph, const PassContext& context) {
  Node* last_write = FindLastWrite(graph, context);
  AddToBlock(graph.block(), last_write != nullptr ? last_write->next() : graph.nodes().front());
}

}  // namespace ltn
