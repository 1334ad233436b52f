#include "engine/passes/matching/chain.h"

#include <algorithm>
#include <limits>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "engine/kernels/registry.h"

namespace ltn {
namespace {

bool MayChangeTensors(Node* node) {
  if (!MutatedInputs(node).empty() || Is(node, {"wait"})) return true;
  return std::any_of(node->blocks().begin(), node->blocks().end(), [](Block* block) {
    return std::any_of(block->nodes().begin(), block->nodes().end(), MayChangeTensors);
  });
}

std::optional<Activation> ReadActivation(const Node* node) {
  if (node == nullptr || InputNamed(node, "out") != nullptr) return std::nullopt;
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  if (Is(node, {"relu", "relu_"})) return Activation{Activation::kClamp, 0, kInfinity};
  if (Is(node, {"relu6", "relu6_"})) return Activation{Activation::kClamp, 0, 6};
  if (Is(node, {"silu", "silu_"})) return Activation{Activation::kSilu};
  if (Is(node, {"sigmoid", "sigmoid_"})) return Activation{Activation::kSigmoid};
  if (Is(node, {"tanh", "tanh_"})) return Activation{Activation::kTanh};
  if (Is(node, {"hardswish", "hardswish_"})) return Activation{Activation::kHardSwish};
  if (Is(node, {"gelu"}) && node->inputs().size() == 2) {
    const auto approximation = torch::jit::toIValue(node->input(1));
    if (approximation == c10::IValue("none")) return Activation{Activation::kGelu};
    if (approximation == c10::IValue("tanh")) return Activation{Activation::kTanhGelu};
  }
  if (!Is(node, {"hardtanh", "hardtanh_"})) return std::nullopt;
  const auto low = ConstantNumber(node->input(1)), high = ConstantNumber(node->input(2));
  const bool are_floats =
      low && high && *low <= *high && static_cast<float>(*low) == *low && static_cast<float>(*high) == *high;
  return are_floats ? std::optional(Activation{Activation::kClamp, static_cast<float>(*low), static_cast<float>(*high)})
                    : std::nullopt;
}

}  // namespace

bool HasNoWritesBetween(const Node* first, const Node* last) {
  if (first->owningBlock() != last->owningBlock() || !first->isBefore(last)) return false;
  for (Node* between = const_cast<Node*>(first)->next(); between != last; between = between->next()) {
    if (MayChangeTensors(between)) return false;
  }
  return true;
}

Node* InsertKernel(const char* name, c10::ArrayRef<Node*> steps, std::vector<Value*> inputs,
                   std::unique_ptr<Kernel> kernel, size_t outputs) {
  Graph& graph = *steps.back()->owningGraph();
  const torch::jit::WithInsertPoint here(steps.back());
  inputs.push_back(graph.insertConstant(OwnerOf(std::move(kernel))));
  std::string names;
  for (const Node* step : steps)
    names += (names.empty() ? "" : " ") + (KernelOf(step) ? step->s(attr::name) : step->kind().toUnqualString());
  // The source range lets an error still show the model's own line.
  return graph.insertNode(graph.create(OwnOperator(name), inputs, outputs))
      ->s_(attr::name, names)
      ->copyMetadata(steps.front());
}

Node* Chain::Next() const {
  Node* user = SoleUser(result());
  return user != nullptr && user->kind().is_aten() && user->outputs().size() == 1 &&
                 HasNoWritesBetween(nodes.back(), user)
             ? user
             : nullptr;
}

at::Tensor Chain::TakeScale(int64_t length) {
  Node* next = Next();
  if (next == nullptr || !Is(next, {"mul"}) || next->inputs().size() != 2) return {};
  const auto scale = ConstantTensor(next->input(next->input(0) == result() ? 1 : 0));
  if (!scale || !IsPlainFloat(*scale) || scale->sizes() != at::IntArrayRef{length}) return {};
  nodes.push_back(next);
  return *scale;
}

bool Chain::TakeOther(std::string_view operation) {
  Node* next = Next();
  const std::string in_place = std::string(operation) + "_";
  if (next == nullptr || !Is(next, {operation, in_place})) return false;
  const bool has_alpha = operation == "add";
  if (next->inputs().size() != 2u + has_alpha || (has_alpha && torch::jit::toIValue(next->input(2)) != c10::IValue(1)))
    return false;
  const bool is_first = next->input(0) == result();
  Value* second = next->input(is_first ? 1 : 0);
  // The epilogue needs a tensor of the result's shape, which rules out a scalar.
  if (!IsTensor(second) || ConstantNumber(second) || (Is(next, {in_place}) && !is_first)) return false;
  epilogue = {!has_alpha, Is(next, {in_place}), !is_first, epilogue.activation};
  other = second;
  nodes.push_back(next);
  return true;
}

bool Chain::TakeActivation() {
  Node* next = Next();
  // An activation commutes with a reshape, so it can be moved before one.
  Node* reshaping =
      next != nullptr && Is(next, {"view", "reshape"}) && next->input(1)->type()->kind() == c10::TypeKind::ListType
          ? next
          : nullptr;
  if (reshaping != nullptr) next = Chain(reshaping).Next();
  const std::optional<Activation> activation = ReadActivation(next);
  if (!activation) return false;
  if (reshaping != nullptr) {
    next->output()->replaceAllUsesWith(reshaping->output());
    next->replaceInput(0, result());
    reshaping->replaceInput(0, next->output());
    reshaping->moveAfter(next);
  }
  epilogue.activation = *activation;
  nodes.push_back(next);
  return true;
}

void Chain::TakeEpilogue() {
  const bool adds = TakeOther("add");
  if (TakeActivation() && !adds) TakeOther("mul");
}

Node* Chain::ReplaceBy(const char* name, Value* input, std::unique_ptr<Layer> layer) const {
  Value* second = other;
  if (second == nullptr) {
    const torch::jit::WithInsertPoint here(nodes.back());
    second = input->owningGraph()->insertConstant(c10::IValue());
  }
  Node* fused = InsertKernel(name, nodes, {input, second}, std::move(layer));
  result()->replaceAllUsesWith(fused->output());
  for (auto step = nodes.rbegin(); step != nodes.rend(); ++step) (*step)->destroy();
  return fused;
}

}  // namespace ltn
