#include <cmath>
#include <optional>

#include "engine/kernels/arithmetic.h"
#include "engine/passes/matching/chain.h"
#include "engine/passes/passes.h"

namespace ltn {
namespace {

// Reads a number, or the 0-d tensor that tracing turns a number into.
std::optional<float> NumberIn(const c10::IValue& operand) {
  const bool wrapped = operand.isTensor() && operand.toTensor().defined() && operand.toTensor().dim() == 0 &&
                       operand.toTensor().layout() == at::kStrided && !operand.toTensor().is_quantized();
  const c10::IValue number = wrapped ? operand.toTensor().item() : operand;
  if (number.isInt()) return static_cast<float>(number.toInt());
  if (number.isDouble() && std::abs(number.toDouble()) < 1e38) return static_cast<float>(number.toDouble());
  return std::nullopt;
}

}  // namespace

int LoopScalarArithmetic(Graph& graph, const PassContext&) {
  int changes = 0;
  for (Node* node : NodesOf(graph, {"add", "sub", "mul", "div"})) {
    const bool has_alpha = Is(node, {"add", "sub"});
    if (node->inputs().size() != 2u + has_alpha || node->input(0)->type()->kind() != c10::TypeKind::TensorType)
      continue;
    if (has_alpha && torch::jit::toIValue(node->input(2)) != c10::IValue(1)) continue;
    const c10::IValue operand = torch::jit::toIValue(node->input(1)).value_or(c10::IValue());
    if (const auto number = NumberIn(operand)) {
      Chain(node).ReplaceBy("arithmetic", node->input(0), MakeScalarArithmetic(node->kind(), operand, *number));
      ++changes;
    }
  }
  return changes;
}

}  // namespace ltn
