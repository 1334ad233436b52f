#include <algorithm>

#include "engine/passes/matching/operands.h"
#include "engine/passes/passes.h"

namespace ltn {
namespace {

constexpr int kMaxSteps = 8;

// Inserts nodes that compute the value as an int. Returns null unless it derives only from sizes and integer constants.
Value* AsInt(Value* value, int steps_left) {
  Graph& graph = *value->owningGraph();
  if (value->type()->kind() == c10::TypeKind::IntType) return value;
  if (const auto constant = ConstantTensor(value)) {
    return ConstantNumber(value) && constant->scalar_type() == at::kLong
               ? graph.insertConstant(constant->item<int64_t>())
               : nullptr;
  }
  const auto only_reads = [](const torch::jit::Use& use) {
    return MutatedInputs(use.user).empty() && (AllocatesResult(use.user) || Is(use.user, {"Int", "ScalarImplicit"}));
  };
  Node* node = value->node();
  if (!IsTensor(value) || steps_left == 0 || !std::ranges::all_of(value->uses(), only_reads)) return nullptr;
  if (node->kind() == prim::NumToTensor)
    return node->input()->type()->kind() == c10::TypeKind::IntType ? node->input() : nullptr;
  const size_t count = node->inputs().size();
  const bool adds = Is(node, {"add", "sub"}) && count == 3 && torch::jit::toIValue(node->input(2)) == c10::IValue(1);
  // TorchScript's integer division crashes the process on a zero divisor.
  const bool divides = Is(node, {"floor_divide"}) && count == 2 && ConstantNumber(node->input(1)) > 0;
  if (!node->kind().is_aten() || !(adds || divides || (Is(node, {"mul"}) && count == 2))) return nullptr;
  Value *left = AsInt(node->input(0), steps_left - 1), *right = AsInt(node->input(1), steps_left - 1);
  return left != nullptr && right != nullptr ? graph.insert(divides ? aten::floordiv : node->kind(), {left, right})
                                             : nullptr;
}

}  // namespace

int ComputeSizesAsInts(Graph& graph, const PassContext&) {
  int changes = 0;
  for (Node* node : NodesOf(graph, {"Int"})) {
    const torch::jit::WithInsertPoint here(node);
    Value* number = IsTensor(node->input(0)) ? AsInt(node->input(0), kMaxSteps) : nullptr;
    if (number == nullptr) continue;
    node->output()->replaceAllUsesWith(number);
    ++changes;
  }
  return changes;
}

}  // namespace ltn
