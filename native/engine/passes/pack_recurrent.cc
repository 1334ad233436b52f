#include <utility>
#include <vector>

#include "engine/kernels/recurrent.h"
#include "engine/passes/matching/chain.h"
#include "engine/passes/passes.h"

namespace ltn {
namespace {

std::optional<RecurrentDefinition> ReadCell(const Node* node) {
  RecurrentDefinition cell{Is(node, {"lstm_cell"}), true, {}, !IsNone(node->input(4))};
  if (IsNone(node->input(5)) == cell.has_biases) return std::nullopt;
  for (const Value* input : node->inputs().slice(2, cell.has_biases ? 4 : 2))
    cell.weights.push_back(ConstantTensor(input).value_or(at::Tensor()));
  return cell;
}

// Returns nothing for the PackedSequence overload.
std::optional<RecurrentDefinition> ReadLayers(const Node* node) {
  if (InputNamed(node, "batch_first") == nullptr || !IsConstant(InputNamed(node, "train"), false)) return std::nullopt;
  const auto constant = [&](const char* name) { return torch::jit::toIValue(InputNamed(node, name)); };
  const auto weights = constant("params"), biases = constant("has_biases"), layers = constant("num_layers");
  const auto both_ways = constant("bidirectional"), batch_first = constant("batch_first");
  if (!weights || !biases || !layers || !both_ways || !batch_first) return std::nullopt;
  return RecurrentDefinition{Is(node, {"lstm"}),   false,           weights->toTensorVector(),
                             biases->toBool(),     layers->toInt(), both_ways->toBool(),
                             batch_first->toBool()};
}

}  // namespace

int PackRecurrentLayers(Graph& graph, const PassContext&) {
  int changes = 0;
  for (Node* node : NodesOf(graph, {"lstm", "gru", "lstm_cell", "gru_cell"})) {
    auto definition = Is(node, {"lstm", "gru"}) ? ReadLayers(node) : ReadCell(node);
    auto kernel = definition ? PackRecurrent(std::move(*definition)) : nullptr;
    if (!kernel) continue;
    node->replaceAllUsesWith(
        InsertKernel("recurrent", node, {node->input(0), node->input(1)}, std::move(kernel), node->outputs().size()));
    node->destroy();
    ++changes;
  }
  return changes;
}

}  // namespace ltn
