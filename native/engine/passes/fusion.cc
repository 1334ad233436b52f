#include "engine/passes/fusion.h"

#include <ATen/OpMathType.h>

#include <memory>
#include <string>
#include <utility>

#include "engine/ir/effects.h"
#include "engine/kernels/registry.h"

namespace ltn {
namespace {

bool MayChangeTensors(Node* node) {
  if (!MutatedInputs(node).empty() || Is(node, {"wait"})) return true;
  return std::any_of(node->blocks().begin(), node->blocks().end(), [](Block* block) {
    return std::any_of(block->nodes().begin(), block->nodes().end(), MayChangeTensors);
  });
}

}  // namespace

Node* Chain::Next() const {
  Node* last = nodes.back();
  Node* user = SoleUser(last->output());
  if (user == nullptr || user->owningBlock() != last->owningBlock() || !user->kind().is_aten()) return nullptr;
  for (Node* between = last->next(); between != user; between = between->next()) {
    if (MayChangeTensors(between)) return nullptr;
  }
  return user;
}

void Chain::TakeEpilogue() {
  Node* next = Next();
  if (next != nullptr && Is(next, {"add", "add_"}) && next->inputs().size() == 3 &&
      torch::jit::toIValue(next->input(2)) == c10::IValue(1)) {
    const bool first = next->input(0) == nodes.back()->output();
    Value* other = next->input(first ? 1 : 0);
    epilogue.adds_in_place = Is(next, {"add_"});
    if (other->type()->kind() != c10::TypeKind::TensorType || (epilogue.adds_in_place && !first)) return;
    epilogue.residual_first = !first;
    residual = other;
    nodes.push_back(next);
    next = Next();
  }
  if (next == nullptr) return;
  if (Is(next, {"relu", "relu_"})) epilogue.activation = Activation::kRelu;
  if (Is(next, {"gelu"}) && next->inputs().size() == 2 && torch::jit::toIValue(next->input(1)) == c10::IValue("none")) {
    epilogue.activation = Activation::kGelu;
  }
  if (epilogue.activation != Activation::kNone) nodes.push_back(next);
}

void Chain::ReplaceBy(Node* fused) const {
  std::string steps;
  for (const Node* step : nodes) steps += (steps.empty() ? "" : " ") + std::string(step->kind().toUnqualString());
  // The source range lets an error still show the model's own line.
  fused->s_(attr::name, steps)->copyMetadata(nodes.front())->insertBefore(nodes.back());
  nodes.back()->output()->replaceAllUsesWith(fused->output());
  for (auto step = nodes.rbegin(); step != nodes.rend(); ++step) (*step)->destroy();
}

void ReplaceByLayer(const Chain& chain, const char* name, Value* input, std::unique_ptr<Layer> layer) {
  Graph& graph = *input->owningGraph();
  const torch::jit::WithInsertPoint here(chain.nodes.back());
  Value* residual = chain.residual != nullptr ? chain.residual : graph.insertConstant(c10::IValue());
  chain.ReplaceBy(graph.create(OwnOperator(name), {input, residual, graph.insertConstant(OwnerOf(std::move(layer)))}));
}

Layer* LayerOf(const Node* node) { return RunsLayer(node) ? OwnedBy(*ConstantTensor(node->input(2))) : nullptr; }

bool ReadOptionalTensor(const Value* value, std::optional<at::Tensor>& tensor) {
  tensor = ConstantTensor(value);
  return tensor.has_value() || IsNone(value);
}

Value* BeforeCast(Value* value) { return IsOwnCast(value->node()) ? value->node()->input(value->offset()) : value; }

std::optional<Affine> ReadBatchNorm(Node* norm, const Value* convolved, const at::Tensor& weight) {
  if (norm == nullptr || norm->kind() != aten::batch_norm || BeforeCast(norm->input(0)) != convolved)
    return std::nullopt;
  std::optional<at::Tensor> gain, offset, mean, variance;
  const auto read = [&](const char* name, std::optional<at::Tensor>& tensor) {
    if (!ReadOptionalTensor(BeforeCast(InputNamed(norm, name)), tensor)) return false;
    if (tensor && (tensor->dtype() != weight.dtype() || tensor->layout() != at::kStrided ||
                   tensor->sizes() != at::IntArrayRef{weight.size(0)}))
      return false;
    if (tensor) tensor = tensor->to(at::toOpMathType(weight.scalar_type()));
    return true;
  };
  const auto epsilon = torch::jit::constant_as<double>(InputNamed(norm, "eps"));
  const bool constant =
      read("weight", gain) && read("bias", offset) && read("running_mean", mean) && read("running_var", variance);
  if (!constant || !mean || !variance || !epsilon || !IsConstant(InputNamed(norm, "training"), false))
    return std::nullopt;
  const at::Tensor scale = gain ? (*variance + *epsilon).rsqrt() * *gain : (*variance + *epsilon).rsqrt();
  return Affine{scale, offset ? *offset - *mean * scale : -*mean * scale};
}

void AskInputForRank(Node* convolution) {
  for (const torch::jit::Use& use : torch::jit::use_list(convolution->output()->uses())) {
    if (use.user->kind() == aten::dim) use.user->replaceInput(0, convolution->input(0));
  }
}

void ReplaceViews(Graph& graph, const Node* first_layer, const std::unordered_set<const Value*>& observed) {
  for (Node* view : NodesOf(graph, {"view"})) {
    const bool is_upstream = view->owningBlock() == graph.block() && view->isBefore(first_layer);
    const bool takes_sizes = view->input(1)->type()->kind() == c10::TypeKind::ListType;
    if (is_upstream || !takes_sizes) continue;
    // Its input then has Python's strides, and any error should be Python's too.
    if (observed.contains(view->input(0))) continue;
    view->replaceWithNewSymbol(aten::reshape);
    view->destroy();
  }
}

}  // namespace ltn
