#include <utility>

#include "engine/kernels/linear.h"
#include "engine/passes/fusion.h"
#include "engine/passes/passes.h"

namespace ltn {
namespace {

struct LinearOperands {
  Value* input = nullptr;
  std::optional<at::Tensor> weight;
  std::optional<at::Tensor> bias;
};

// linear, and the two ways to spell it with the weights transposed.
LinearOperands ReadLinear(Node* node) {
  LinearOperands operands;
  const auto is_one = [&](size_t index) { return torch::jit::toIValue(node->input(index)) == c10::IValue(1); };
  const auto transposed = [&](size_t index) {
    const auto matrix = ConstantTensor(node->input(index));
    return matrix && IsPlainFloat(*matrix) && matrix->dim() == 2 ? std::optional(matrix->t()) : std::nullopt;
  };
  const size_t count = node->inputs().size();
  if (node->kind() == aten::linear && count == 3 && ReadOptionalTensor(node->input(2), operands.bias)) {
    return {node->input(0), ConstantTensor(node->input(1)), operands.bias};
  }
  if (node->kind() == aten::addmm && count == 5 && is_one(3) && is_one(4) && ConstantTensor(node->input(0))) {
    return {node->input(1), transposed(2), ConstantTensor(node->input(0))};
  }
  if (node->kind() == aten::matmul && count == 2) return {node->input(0), transposed(1), std::nullopt};
  return {};
}

}  // namespace

int PackLinearLayers(Graph& graph, const PassContext&) {
  int changes = 0;
  for (Node* node : NodesOf(graph, {"linear", "addmm", "matmul"})) {
    const LinearOperands operands = ReadLinear(node);
    if (!operands.weight) continue;
    Chain chain(node);
    chain.TakeEpilogue();
    if (auto layer = PackLinear(*operands.weight, operands.bias, chain.epilogue)) {
      ReplaceByLayer(chain, "linear", operands.input, std::move(layer));
      ++changes;
    }
  }
  return changes;
}

}  // namespace ltn
