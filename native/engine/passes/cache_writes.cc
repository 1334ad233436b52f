#include "engine/kernels/registry.h"
#include "engine/passes/passes.h"

namespace ltn {

int LoopCacheWrites(Graph& graph, const PassContext&) {
  int changes = 0;
  for (Node* node : NodesOf(graph, {"index_copy_"})) {
    if (node->input(1)->type()->kind() != c10::TypeKind::IntType) continue;
    node->replaceWithNewSymbol(OwnOperator("index_copy_"));
    node->destroy();
    ++changes;
  }
  return changes;
}

}  // namespace ltn
