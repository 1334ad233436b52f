// Passes that run several packed convolutions as one kernel.
#include <utility>
#include <vector>

#include "engine/kernels/joined_convolutions.h"
#include "engine/kernels/registry.h"
#include "engine/passes/matching/chain.h"
#include "engine/passes/passes.h"

namespace ltn {
namespace {

PackedConvolution* ConvolutionOf(const Node* node) { return dynamic_cast<PackedConvolution*>(KernelOf(node)); }

at::Tensor OwnerAt(const Node* node) { return *ConstantTensor(node->inputs().back()); }

}  // namespace

int JoinConvolutions(Graph& graph, const PassContext&) {
  int changes = 0;
  for (Node* cat : NodesOf(graph, {"cat", "concat"})) {
    Node* list = cat->input(0)->node();
    if (cat->inputs().size() != 2 || torch::jit::toIValue(cat->input(1)) != c10::IValue(1) ||
        list->kind() != prim::ListConstruct || SoleUser(list->output()) != cat || !HasNoWritesBetween(list, cat))
      continue;
    const torch::jit::WithInsertPoint here(cat);
    std::vector<at::Tensor> parts;
    std::vector<Value*> inputs;
    std::vector<Node*> steps;
    int64_t rank = 0;
    for (Value* part : list->inputs()) {
      Node* node = part->node();
      const PackedConvolution* layer = ConvolutionOf(node);
      const bool writes_there = layer != nullptr && !layer->keeps_strides() && (rank == 0 || layer->rank() == rank) &&
                                SoleUser(part) == list && HasNoWritesBetween(node, cat);
      parts.push_back(writes_there ? OwnerAt(node) : at::Tensor());
      inputs.push_back(writes_there ? node->input(0) : part);
      inputs.push_back(writes_there ? node->input(1) : graph.insertConstant(c10::IValue()));
      if (writes_there) steps.push_back(node), rank = layer->rank();
    }
    if (steps.empty()) continue;
    steps.push_back(cat);
    cat->output()->replaceAllUsesWith(
        InsertKernel("joined_convolutions", steps, inputs, JoinedConvolutions(std::move(parts), rank))->output());
    ++changes;
  }
  return changes;
}

int RunConvolutionsInBands(Graph& graph, const PassContext&) {
  int changes = 0;
  for (Node* second : AllNodes(graph)) {
    if (ConvolutionOf(second) == nullptr) continue;
    Node* first = second->input(0)->node();
    if (ConvolutionOf(first) == nullptr || !ConvolutionOf(first)->MayRunInBandsWith(*ConvolutionOf(second)) ||
        !IsNone(first->input(1)) || !IsNone(second->input(1)) || SoleUser(first->output()) != second ||
        !HasNoWritesBetween(first, second))
      continue;
    Chain chain(first);
    chain.nodes.push_back(second);
    chain.ReplaceBy("convolutions_in_bands", first->input(0), ConvolutionsInBands(OwnerAt(first), OwnerAt(second)));
    ++changes;
  }
  return changes;
}

}  // namespace ltn
