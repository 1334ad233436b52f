#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "engine/ir/layouts.h"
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

std::optional<at::Tensor> TableOf(const Node* embedding) {
  const auto table = embedding->inputs().size() == 5 ? ConstantTensor(embedding->input(0)) : std::nullopt;
  return table && IsPlainFloat(*table) && table->dim() == 2 && table->numel() > 0 ? table : std::nullopt;
}

std::vector<int64_t> SizesOfLargestTable(Graph& graph) {
  std::vector<int64_t> sizes;
  for (const Node* node : NodesOf(graph, {"embedding"})) {
    const auto table = TableOf(node);
    if (table && table->numel() > c10::multiply_integers(sizes)) sizes = table->sizes().vec();
  }
  return sizes;
}

// Four bits cost the most in a language model's output layer, which has the shape of its vocabulary's table, and in a
// table of short rows. python/exporter/compact.py follows the same rules.
constexpr int64_t kMinInt4TableWidth = 1024;
// Rounding a smaller table would save nothing worth its error.
constexpr int64_t kMinQuantizedTableNumbers = 4096;

std::optional<WeightFormat> AtLeastInt8If(bool is_sensitive, std::optional<WeightFormat> quantize) {
  return is_sensitive && quantize ? WeightFormat::kInt8 : quantize;
}

// Shows the format in the graph's listing.
void NoteFormat(Node* node, const Panels& panels) {
  const WeightFormat format = panels.encoding().format;
  if (format != WeightFormat::kFloat32) node->s_(attr::dtype, FactsOf(format).name);
}

// Runs several linear layers on the same input.
class Siblings : public Kernel {
 public:
  void Add(const Node* node) {
    owners_.push_back(*ConstantTensor(node->inputs().back()));
    layers_.push_back(static_cast<PackedLinear*>(KernelOf(node)));
  }

  Independence IndependentParts() const override { return {Independence::kRows, true}; }
  bool LaunchesAllWork() const override { return true; }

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
  const std::vector<int64_t> vocabulary = SizesOfLargestTable(graph);
  const std::vector<Node*> products = NodesOf(graph, {"linear", "addmm", "matmul"});
  if (products.empty()) return 0;
  const auto observed = FindObservedLayouts(graph, context.tree);
  int changes = 0;
  for (Node* node : products) {
    const LinearOperands operands = ReadLinear(node);
    const at::Tensor bias = operands.bias ? operands.bias->contiguous() : at::Tensor();
    if (!operands.weight || !PackedLinear::Takes(*operands.weight, bias)) continue;
    Chain chain(node);
    chain.epilogue.bias = bias;
    // In PyTorch the other tensor may decide the result's layout, which here is always row-major.
    chain.TakeEpilogue({operands.weight->size(0), 0, 1}, !observed.contains(node->output()));
    const auto weight =
        PackedWeight::Of(*operands.weight, {}, AtLeastInt8If(operands.weight->sizes() == vocabulary, context.quantize));
    context.originals.Release(*operands.weight);
    const bool rounds_inputs = weight->encoding().block > 0 && (context.quantize || weight->may_round_inputs);
    auto layer = std::make_unique<PackedLinear>(PackedLinear::Definition{weight, bias, chain.epilogue, rounds_inputs});
    NoteFormat(chain.ReplaceBy("linear", operands.input, std::move(layer)), *weight);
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

int PackEmbeddings(Graph& graph, const PassContext& context) {
  int changes = 0;
  for (Node* node : NodesOf(graph, {"embedding"})) {
    const auto weight = TableOf(node);
    if (!weight) continue;
    const auto quantize = weight->numel() < kMinQuantizedTableNumbers ? std::nullopt : context.quantize;
    const auto table =
        PackedWeight::Of(*weight, {.is_table = true}, AtLeastInt8If(weight->size(1) < kMinInt4TableWidth, quantize));
    if (!table) continue;
    context.originals.Release(*weight);
    NoteFormat(Chain(node).ReplaceBy("embedding", node->input(1), PackedEmbedding(table)), *table);
    ++changes;
  }
  return changes;
}

}  // namespace ltn
