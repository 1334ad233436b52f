// Passes for convolutions that cuDNN runs. On the CPU, PackConvolutions does the same jobs.
#include <algorithm>
#include <vector>

#include "engine/ir/layouts.h"
#include "engine/passes/matching/convolutions.h"
#include "engine/passes/passes.h"

namespace ltn {
namespace {

// The constant weight of a convolution that is not transposed.
std::optional<at::Tensor> WeightOf(Node* node) {
  if (!IsPlainConvolution(node)) return std::nullopt;
  const auto weight = ConstantTensor(BeforeCast(node->input(1)));
  return weight && weight->is_floating_point() && weight->layout() == at::kStrided && weight->dim() >= 3 ? weight
                                                                                                         : std::nullopt;
}

// Replaces an input by a constant. If the input comes from our cast operator, replaces the cast's input instead.
void SetConstantInput(Node* node, size_t index, const at::Tensor& tensor) {
  if (Value* given = node->input(index); IsOwnCast(given->node()))
    std::tie(node, index) = std::pair(given->node(), given->offset());
  const torch::jit::WithInsertPoint here(node);
  node->replaceInput(index, node->owningGraph()->insertConstant(tensor));
}

std::vector<Node*> ConvolutionsOf(Graph& graph) {
  return NodesOf(graph, {"conv1d", "conv2d", "conv3d", "convolution", "_convolution"});
}

bool FoldNormInto(Node* convolution) {
  const std::optional<at::Tensor> weight = WeightOf(convolution);
  std::optional<at::Tensor> bias;
  if (!weight || !ReadOptionalTensor(BeforeCast(convolution->input(2)), bias)) return false;
  RedirectRankQueries(convolution);
  Value* convolved = convolution->output();
  Node* norm = SoleUser(convolved);
  if (norm != nullptr && IsOwnCast(norm) && norm->input(0) == convolved) norm = SoleUser(norm->output(0));
  const auto affine = ReadBatchNorm(norm, convolved, *weight);
  if (!affine || (bias && bias->sizes() != affine->offset.sizes())) return false;
  std::vector<int64_t> by_channel(weight->dim(), 1);
  by_channel[0] = -1;
  const at::Tensor scaled = (*weight * affine->scale.view(by_channel)).to(weight->dtype());
  const at::Tensor shifted = (bias ? *bias * affine->scale + affine->offset : affine->offset).to(weight->dtype());
  // The scaled weights may overflow float16.
  if (weight->scalar_type() == at::kHalf && (scaled.isinf().any() | shifted.isinf().any()).item<bool>()) return false;
  SetConstantInput(convolution, 1, scaled);
  SetConstantInput(convolution, 2, shifted);
  norm->output()->replaceAllUsesWith(convolved);
  norm->destroy();
  return true;
}

}  // namespace

int FoldBatchNorms(Graph& graph, const PassContext&) {
  return std::ranges::count_if(ConvolutionsOf(graph), FoldNormInto);
}

// Tensor cores need channels-last. Given such a weight, cuDNN converts the input once and returns channels-last too.
int StoreWeightsChannelsLast(Graph& graph, const PassContext& context) {
  std::vector<Node*> convolutions = ConvolutionsOf(graph);
  std::erase_if(convolutions, [](Node* node) {
    const auto weight = WeightOf(node);
    return !weight || weight->dim() != 4 || weight->element_size() != 2;
  });
  if (convolutions.empty()) return 0;
  const auto observed = FindObservedLayouts(graph, context.tree);
  std::erase_if(convolutions, [&](Node* node) { return observed.contains(node->output()); });
  if (!convolutions.empty()) ReplaceViews(graph, convolutions.front(), observed);
  for (Node* node : convolutions) SetConstantInput(node, 1, WeightOf(node)->contiguous(at::MemoryFormat::ChannelsLast));
  return convolutions.size();
}

}  // namespace ltn
