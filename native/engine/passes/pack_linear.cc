#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "engine/kernels/linear.h"
#include "engine/kernels/registry.h"
#include "engine/passes/matching/chain.h"
#include "engine/passes/passes.h"

namespace ltn {
namespace {

struct LinearOperands {
  Value* input = nullptr;
  std::optional<at::Tensor> weight;
  std::optional<at::Tensor> bias;
};

// Reads `linear`, or an `addmm` or `matmul` by a transposed weight.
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

// Runs several linear layers on the same input.
class Siblings : public Kernel {
 public:
  void Add(const Node* node) {
    owners_.push_back(*ConstantTensor(node->inputs().back()));
    layers_.push_back(static_cast<PackedLinear*>(KernelOf(node)));
  }

  Independence IndependentParts() const override { return {Independence::kRows, true}; }

  void Run(torch::jit::Stack& stack, size_t) override {
    PackedLinear::ApplyAll(layers_, torch::jit::pop(stack).toTensor(), stack);
  }

 private:
  std::vector<at::Tensor> owners_;
  std::vector<PackedLinear*> layers_;
};

// Limits memory: joined layers' results all exist at once, whereas separate ones could be freed in turn.
constexpr size_t kMaxSiblings = 4;

bool IsLoneLinear(const Node* node) {
  return dynamic_cast<PackedLinear*>(KernelOf(node)) != nullptr && IsNone(node->input(1));
}

// `first`, and the later linear layers that read the same input.
std::vector<Node*> SiblingsFrom(Node* first) {
  std::vector<Node*> nodes{first};
  for (const torch::jit::Use& use : first->input(0)->uses()) {
    if (use.user != first && IsLoneLinear(use.user) && use.user->output()->hasUses() && nodes.size() < kMaxSiblings &&
        HasNoWritesBetween(first, use.user))
      nodes.push_back(use.user);
  }
  return nodes;
}

}  // namespace

int PackLinearLayers(Graph& graph, const PassContext& context) {
  int changes = 0;
  for (Node* node : NodesOf(graph, {"linear", "addmm", "matmul"})) {
    const LinearOperands operands = ReadLinear(node);
    const at::Tensor bias = operands.bias.value_or(at::Tensor());
    if (!operands.weight || !PackedLinear::Takes(*operands.weight, bias)) continue;
    Chain chain(node);
    const at::Tensor scale = chain.TakeScale(operands.weight->size(0));
    chain.TakeEpilogue();
    auto layer = std::make_unique<PackedLinear>(PackedLinear::Definition{*operands.weight, bias, scale, chain.epilogue},
                                                context.quantize);
    const bool is_in_int8 = layer->IsInInt8();
    Node* packed = chain.ReplaceBy("linear", operands.input, std::move(layer));
    if (is_in_int8) packed->s_(attr::dtype, "int8");
    ++changes;
  }
  return changes;
}

int JoinSiblingLayers(Graph& graph, const PassContext&) {
  int changes = 0;
  for (Node* node : AllNodes(graph)) {
    const std::vector<Node*> nodes =
        IsLoneLinear(node) && node->output()->hasUses() ? SiblingsFrom(node) : std::vector<Node*>();
    if (nodes.size() < 2) continue;
    auto siblings = std::make_unique<Siblings>();
    for (const Node* each : nodes) siblings->Add(each);
    // InsertKernel inserts before the last node that it is given, so reverse the list to insert before the earliest.
    Node* joined = InsertKernel("linears", std::vector(nodes.rbegin(), nodes.rend()), {node->input(0)},
                                std::move(siblings), nodes.size());
    for (size_t index = 0; index < nodes.size(); ++index)
      nodes[index]->output()->replaceAllUsesWith(joined->output(index));
    if (node->hasAttribute(attr::dtype)) joined->s_(attr::dtype, node->s(attr::dtype));
    ++changes;
  }
  return changes;
}

int ShareTiedEmbeddings(Graph& graph, const PassContext&) {
  int changes = 0;
  for (Node* node : NodesOf(graph, {"embedding"})) {
    const auto weight = node->inputs().size() == 5 ? ConstantTensor(node->input(0)) : std::nullopt;
    auto table = weight && IsPlainFloat(*weight) && weight->dim() == 2 ? PackedWeight::Existing(*weight) : nullptr;
    if (!table) continue;
    Chain(node).ReplaceBy("embedding", node->input(1), PackedEmbedding(std::move(table)));
    ++changes;
  }
  return changes;
}

}  // namespace ltn
