#include "engine/passes/matching/chain.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "engine/ir/layouts.h"
#include "engine/kernels/elementwise/formula_kernel.h"
#include "engine/kernels/registry.h"
#include "engine/passes/matching/convolutions.h"
#include "engine/passes/matching/formulas.h"

namespace ltn {
namespace {

bool MayChangeTensors(Node* node) {
  const std::vector<Value*> mutated = MutatedInputs(node);
  const bool is_unseen =
      mutated.size() == 1 && node->kind().is_aten() && IsTensor(mutated[0]) && IsSeenOnlyBy(mutated[0], node);
  if ((!mutated.empty() && !is_unseen) || Is(node, {"wait"})) return true;
  return std::any_of(node->blocks().begin(), node->blocks().end(), [](Block* block) {
    return std::any_of(block->nodes().begin(), block->nodes().end(), MayChangeTensors);
  });
}

// A constant that holds one number, or one for each of `length` channels on the axis that `trailing` more axes follow.
// Returns the numbers as a vector.
std::optional<at::Tensor> ReadChannelConstant(const Value* value, int64_t length, int64_t trailing, int64_t most_axes) {
  if (const auto number = ConstantNumber(value)) {
    if (IsTensor(value) && ConstantTensor(value)->scalar_type() == at::kBool) return std::nullopt;
    return std::abs(*number) < 1e30 ? std::optional(at::full({length}, *number, at::kFloat)) : std::nullopt;
  }
  const auto tensor = ConstantTensor(value);
  if (!tensor || !IsPlainFloat(*tensor) || tensor->dim() > most_axes) return std::nullopt;
  const bool fits = tensor->numel() == 1 ||
                    (tensor->dim() > trailing && tensor->numel() == length && tensor->size(-1 - trailing) == length);
  return fits && tensor->abs().max().item<float>() < 1e30f ? std::optional(tensor->flatten().expand({length}))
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

GraphPtr StepsAsGraph(c10::ArrayRef<Node*> nodes, std::vector<Value*>& inputs) {
  const auto steps = std::make_shared<Graph>();
  std::unordered_map<Value*, Value*> copies;
  for (Value* input : inputs) copies[input] = steps->addInput()->setType(input->type());
  const auto copy_of = [&](Value* value) {
    if (copies.contains(value)) return copies[value];
    if (value->node()->kind() == prim::Constant)
      return copies[value] = steps->insertNode(steps->createClone(value->node(), nullptr))->output();
    inputs.push_back(value);
    return copies[value] = steps->addInput()->setType(value->type());
  };
  for (Node* node : nodes) {
    // The node that runs these steps declares no write, so batching may give it an input that requests share.
    for (Value* target : MutatedInputs(node)) {
      if (copy_of(target)->node() == steps->param_node()) copies[target] = steps->insert(aten::clone, {copies[target]});
    }
    Node* copy = steps->insertNode(steps->createClone(node, copy_of));
    for (Value* output : node->outputs()) copies[output] = copy->output(output->offset());
  }
  steps->registerOutput(copies[nodes.back()->output()]);
  return steps;
}

Node* Chain::Next() const {
  Node* user = SoleUser(result());
  return user != nullptr && user->kind().is_aten() && user->outputs().size() == 1 &&
                 HasNoWritesBetween(nodes.back(), user)
             ? user
             : nullptr;
}

// Returns the other operand if the next node is this operation, with an alpha of 1 if it has one.
Value* Chain::OperandOfNext(std::string_view operation) const {
  Node* next = Next();
  const std::string in_place = std::string(operation) + "_";
  if (next == nullptr || !Is(next, {operation, in_place})) return nullptr;
  const bool has_alpha = operation == "add" || operation == "sub";
  if (next->inputs().size() != 2u + has_alpha || (has_alpha && torch::jit::toIValue(next->input(2)) != c10::IValue(1)))
    return nullptr;
  if (next->input(0) == result()) return next->input(1);
  return Is(next, {"add", "mul"}) && IsTensor(next->input(0)) ? next->input(0) : nullptr;
}

bool Chain::TakeAffine(const Channels& channels) {
  const auto constant = [&](std::string_view operation) {
    const Value* operand = OperandOfNext(operation);
    return operand ? ReadChannelConstant(operand, channels.count, channels.trailing_axes, channels.least_rank)
                   : std::nullopt;
  };
  std::optional<at::Tensor> factor = constant("mul"), term = constant("add");
  if (const auto subtracted = constant("sub")) term = -*subtracted;
  if (Node* norm = Next(); norm != nullptr && channels.trailing_axes > 0) {
    if (const auto affine = ReadBatchNorm(norm, result(), at::empty({channels.count}, at::kFloat)))
      factor = affine->scale, term = affine->offset;
  }
  if (!factor && !term) return false;
  at::Tensor &scale = epilogue.scale, &bias = epilogue.bias;
  if (factor) scale = (scale.defined() ? scale * *factor : *factor).contiguous();
  if (factor && bias.defined()) bias = bias * *factor;
  if (term) bias = (bias.defined() ? bias + *term : *term).contiguous();
  nodes.push_back(Next());
  return true;
}

bool Chain::TakeOther(std::string_view operation, Destination::Use use) {
  Value* second = OperandOfNext(operation);
  // The epilogue needs a tensor of the result's shape, which rules out a scalar.
  if (second == nullptr || !IsTensor(second) || ConstantNumber(second)) return false;
  epilogue.use = use;
  other = second;
  nodes.push_back(Next());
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

void Chain::TakeEpilogue(const Channels& channels, bool may_take_other) {
  constexpr int kMaxAffineSteps = 4;
  for (int step = 0; step < kMaxAffineSteps && TakeAffine(channels);) ++step;
  const bool adds = may_take_other && TakeOther("add", Destination::kAddBefore);
  TakeActivation();
  if (may_take_other && !adds && !TakeOther("mul", Destination::kMultiplyAfter))
    TakeOther("add", Destination::kAddAfter);
  if (nodes.size() == 1) return;
  std::vector<Value*> inputs{nodes[0]->output()};
  if (other != nullptr) inputs.push_back(other);
  FormulaReader reader(inputs, /*holds_constants=*/true);
  const auto steps = c10::ArrayRef(nodes).slice(1);
  for (Node* step : steps) TORCH_INTERNAL_ASSERT(reader.Add(step));
  auto kernel = std::make_shared<FormulaKernel>(std::move(reader.formula));
  kernel->SetFallback(StepsAsGraph(steps, inputs));
  epilogue.steps = std::move(kernel);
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
