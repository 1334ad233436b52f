#include "engine/passes/passes.h"

namespace ltn {

int RemoveIdleDropout(Graph& graph, const PassContext&) {
  int changes = 0;
  for (Node* node : NodesOf(graph, {"dropout", "dropout_", "feature_dropout", "feature_dropout_", "alpha_dropout"})) {
    if (!IsConstant(node->input(2), false)) continue;
    node->output()->replaceAllUsesWith(node->input(0));
    node->destroy();
    ++changes;
  }
  return changes;
}

}  // namespace ltn
