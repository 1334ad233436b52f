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

// In evaluation mode a batch norm is a factor and an offset for each channel.
bool FoldBatchNorm(const Node* norm, const Value* convolved, Definition& d) {
  if (norm == nullptr || norm->kind() != aten::batch_norm || norm->input(0) != convolved) return false;
  std::optional<at::Tensor> gain, offset, mean, variance;
  const auto read = [&](const char* name, std::optional<at::Tensor>& tensor) {
    return ReadOptionalTensor(InputNamed(norm, name), tensor) && FitsChannels(tensor, d);
  };
  const auto epsilon = torch::jit::constant_as<double>(InputNamed(norm, "eps"));
  const bool constant =
      read("weight", gain) && read("bias", offset) && read("running_mean", mean) && read("running_var", variance);
  if (!constant || !mean || !variance || !epsilon || !IsConstant(InputNamed(norm, "training"), false)) return false;
  d.scale = gain ? (*variance + *epsilon).rsqrt() * *gain : (*variance + *epsilon).rsqrt();
  d.bias = (d.bias ? *d.bias - *mean : -*mean) * *d.scale;
  if (offset) d.bias->add_(*offset);
  return true;
}

// A scripted batch norm checks the rank of its input, which a convolution does not change.
void AskInputForRank(Node* convolution) {
  for (const torch::jit::Use& use : torch::jit::use_list(convolution->output()->uses())) {
    if (use.user->kind() == aten::dim) use.user->replaceInput(0, convolution->input(0));
  }
}

// reshape is view wherever view works, and it also works for strides that the model's author never saw.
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
