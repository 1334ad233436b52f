#include <algorithm>
#include <vector>

#include "engine/ir/layouts.h"
#include "engine/kernels/operators/table.h"
#include "engine/passes/matching/chain.h"
#include "engine/passes/passes.h"

namespace ltn {
namespace {

// A copy that only prepares for a reshape is left to the reshape, which can then choose its layout.
bool IsCopyForReshape(Node* node) {
  const Node* user = SoleUser(node->output());
  return user != nullptr && user->kind().is_aten() && Is(user, {"reshape", "flatten"}) &&
         HasNoWritesBetween(node, user);
}

}  // namespace

int UseOwnOperators(Graph& graph, const PassContext& context) {
  const std::vector<Node*> nodes = AllNodes(graph);
  const auto first = std::ranges::find_if(nodes, HasOwnVersion);
  if (first == nodes.end()) return 0;
  const auto observed = FindObservedLayouts(graph, context.tree);
  ReplaceViews(graph, *first, observed);
  int changes = 0;
  for (Node* node : AllNodes(graph)) {
    if (!HasOwnVersion(node) || observed.contains(node->output())) continue;
    ++changes;
    if (Is(node, {"contiguous"}) && IsCopyForReshape(node)) {
      node->output()->replaceAllUsesWith(node->input(0));
    } else {
      MarkAsOwnOperator(node);
    }
  }
  return changes;
}

}  // namespace ltn
