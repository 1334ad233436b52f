#include <algorithm>
#include <unordered_set>
#include <utility>
#include <vector>

#include "engine/ir/layouts.h"
#include "engine/kernels/convolution.h"
#include "engine/passes/fusion.h"
#include "engine/passes/passes.h"

namespace ltn {
namespace {

using Definition = PackedConvolution::Definition;

bool ReadPair(const Node* node, const char* name, int64_t least, std::vector<int64_t>& pair) {
  const auto constant = torch::jit::toIValue(InputNamed(node, name));
  if (!constant || !constant->isIntList()) return false;
  pair = constant->toIntVector();
  if (pair.size() == 1) pair.push_back(pair[0]);
  return pair.size() == 2 && std::min(pair[0], pair[1]) >= least;
}

bool FitsChannels(const std::optional<at::Tensor>& tensor, const Definition& d) {
  return !tensor || (IsPlainFloat(*tensor) && tensor->sizes() == at::IntArrayRef{d.weight.size(0)});
}

bool ReadConvolution(const Node* node, Definition& d) {
  if (node->maybeSchema() == nullptr || InputNamed(node, "out") != nullptr) return false;
  const Value* transposed = InputNamed(node, "transposed");
  if (transposed != nullptr && !IsConstant(transposed, false)) return false;
  d.weight = ConstantTensor(node->input(1)).value_or(at::Tensor());
  d.groups = torch::jit::constant_as<int64_t>(InputNamed(node, "groups")).value_or(0);
  return IsPlainFloat(d.weight) && d.weight.dim() == 4 && d.weight.numel() > 0 && d.groups > 0 &&
         ReadOptionalTensor(node->input(2), d.bias) && FitsChannels(d.bias, d) &&
         ReadPair(node, "stride", 1, d.stride) && ReadPair(node, "padding", 0, d.padding) &&
         ReadPair(node, "dilation", 1, d.dilation);
}

bool FoldBatchNorm(Node* norm, const Value* convolved, Definition& d) {
  const auto affine = ReadBatchNorm(norm, convolved, d.weight);
  if (!affine) return false;
  d.scale = affine->scale;
  d.bias = d.bias ? *d.bias * affine->scale + affine->offset : affine->offset;
  return true;
}

}  // namespace

int PackConvolutions(Graph& graph, const PassContext& context) {
  const std::vector<Node*> convolutions = NodesOf(graph, {"conv2d", "convolution", "_convolution"});
  if (convolutions.empty() || !PackedConvolution::Available()) return 0;
  const auto observed = FindObservedLayouts(graph, context.tree);
  std::vector<std::pair<Node*, Definition>> layers;
  for (Node* node : convolutions) {
    Definition definition;
    definition.keeps_strides = observed.contains(node->output());
    if (ReadConvolution(node, definition) && PackedConvolution::Takes(definition))
      layers.emplace_back(node, definition);
  }
  const auto changes_strides = [](const auto& layer) { return !layer.second.keeps_strides; };
  if (const auto first = std::find_if(layers.begin(), layers.end(), changes_strides); first != layers.end()) {
    ReplaceViews(graph, first->first, observed);
  }
  for (auto& [node, definition] : layers) {
    AskInputForRank(node);
    Chain chain(node);
    // The steps that follow lay their results out by rules of their own.
    if (!definition.keeps_strides) {
      Node* next = chain.Next();
      if (FoldBatchNorm(next, node->output(), definition)) chain.nodes.push_back(next);
      chain.TakeEpilogue();
    }
    ReplaceByLayer(chain, "conv2d", node->input(0),
                   std::make_unique<PackedConvolution>(std::move(definition), chain.epilogue));
  }
  return layers.size();
}

}  // namespace ltn
