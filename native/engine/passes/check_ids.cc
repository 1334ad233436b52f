#include <vector>

#include "engine/kernels/registry.h"
#include "engine/passes/passes.h"

namespace ltn {
namespace {

// Whether the result holds exactly the numbers of the first input, as a view or a copy.
bool KeepsNumbers(const Node* node) {
  if (!node->kind().is_aten() || node->inputs().empty() || !IsTensor(node->input(0))) return false;
  if (!Is(node, {"to", "_to_copy"})) return Is(node, {"contiguous", "clone", "reshape", "flatten", "view"});
  const Value* dtype = InputNamed(node, "dtype");
  return dtype != nullptr ? IsNone(dtype) || torch::jit::toIValue(dtype) == c10::IValue(at::kLong)
                          : !InputNamed(node, "other");
}

}  // namespace

void CheckIdsOnHost(Graph& graph, const ModuleTree& tree) {
  const std::vector<Node*> lookups =
      NodesOf(graph, {"embedding", "embedding_bag", "_embedding_bag", "_embedding_bag_forward_only", "index_select"});
  if (lookups.empty()) return;
  const Aliases aliases(tree, {graph.shared_from_this()});
  Regions written;
  for (Node* node : AllNodes(graph)) written.merge(aliases.WrittenBy(node));
  std::erase_if(written, [](const Region* region) { return region->kind != Region::kTensor; });
  for (Node* lookup : lookups) {
    const bool selects = Is(lookup, {"index_select"});
    if (selects && lookup->input(1)->type()->kind() != c10::TypeKind::IntType) continue;
    Value* ids = lookup->input(selects ? 2 : 1);
    // The model may clamp its ids in place, and the host's copy would miss that write.
    const auto is_written = [&] { return Overlap(aliases.Of(ids), written); };
    while (!is_written() && KeepsNumbers(ids->node())) ids = ids->node()->input(0);
    if (is_written() || ids->node()->kind() == prim::Constant) continue;
    const torch::jit::WithInsertPoint here(lookup);
    Value* axis = selects ? lookup->input(1) : graph.insertConstant(0);
    graph.insertNode(graph.create(OwnOperator("check_ids"), {ids, lookup->input(0), axis}, 0))->copyMetadata(lookup);
  }
}

}  // namespace ltn
