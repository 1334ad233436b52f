#include <algorithm>
#include <vector>

#include "engine/passes/passes.h"

namespace ltn {

void FoldGradientChecks(Graph& graph) {
  const std::vector<Node*> nodes = AllNodes(graph);
  // Even in inference mode, a method can ask for gradients by itself.
  const bool asks = std::any_of(nodes.begin(), nodes.end(), [](const Node* node) {
    const Value* wanted = InputNamed(node, "requires_grad");
    return (wanted != nullptr && !IsConstant(wanted, false)) || Is(node, {"CallMethod", "fork"});
  });
  if (asks) return;
  for (Node* node : nodes) {
    if (node->kind() != prim::requires_grad) continue;
    const torch::jit::WithInsertPoint here(node);
    node->output()->replaceAllUsesWith(graph.insertConstant(false));
  }
}

}  // namespace ltn
