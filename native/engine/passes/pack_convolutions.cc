#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "engine/ir/layouts.h"
#include "engine/kernels/convolution.h"
#include "engine/passes/matching/chain.h"
#include "engine/passes/matching/convolutions.h"
#include "engine/passes/passes.h"

namespace ltn {
namespace {

using Definition = PackedConvolution::Definition;

// The Winograd budget is this much plus a quarter of the convolutions' weights. LibTorch alone takes four times this.
constexpr int64_t kFreeWinogradBytes = 32 << 20;
// Keeps products of sizes, strides, paddings and dilations far from overflow.
constexpr int64_t kMaxWindowNumber = 1 << 20;

// Reads the argument `name` into one field of both axes of the window. For a 1-D window, `down` is left unchanged.
bool ReadWindowField(const Node* node, const char* name, int64_t least, bool is_1d, Window& window,
                     int64_t WindowAxis::* part) {
  const auto constant = torch::jit::toIValue(InputNamed(node, name));
  const std::vector<int64_t> numbers =
      constant && constant->isIntList() ? constant->toIntVector() : std::vector<int64_t>();
  const auto is_allowed = [&](int64_t number) { return number >= least && number <= kMaxWindowNumber; };
  if (numbers.empty() || numbers.size() > (is_1d ? 1 : 2) || !std::ranges::all_of(numbers, is_allowed)) return false;
  if (!is_1d) window.down.*part = numbers.front();
  window.across.*part = numbers.back();
  return true;
}

bool ReadConvolution(const Node* node, Definition& d) {
  if (!IsPlainConvolution(node)) return false;
  const at::Tensor weight = ConstantTensor(node->input(1)).value_or(at::Tensor());
  d.groups = torch::jit::constant_as<int64_t>(InputNamed(node, "groups")).value_or(0);
  std::optional<at::Tensor> bias;
  if (!IsPlainFloat(weight) || weight.numel() == 0 || d.groups < 1 || !ReadOptionalTensor(node->input(2), bias))
    return false;
  d.is_1d = weight.dim() == 3;
  if ((weight.dim() != 4 && !d.is_1d) || Is(node, {d.is_1d ? "conv2d" : "conv1d"}) || weight.size(0) % d.groups != 0)
    return false;
  if (bias && (!IsPlainFloat(*bias) || bias->sizes() != at::IntArrayRef{weight.size(0)})) return false;
  if (bias) d.bias = bias->contiguous();
  d.weight = d.is_1d ? weight.unsqueeze(2) : weight;
  d.window = {{d.weight.size(2), 1, 0, 1}, {d.weight.size(3), 1, 0, 1}};
  return ReadWindowField(node, "stride", 1, d.is_1d, d.window, &WindowAxis::stride) &&
         ReadWindowField(node, "padding", 0, d.is_1d, d.window, &WindowAxis::padding) &&
         ReadWindowField(node, "dilation", 1, d.is_1d, d.window, &WindowAxis::dilation);
}

bool FoldBatchNorm(Node* norm, const Value* convolved, Definition& d) {
  const auto affine = ReadBatchNorm(norm, convolved, d.weight);
  if (!affine) return false;
  d.scale = affine->scale.contiguous();
  d.bias = (d.bias.defined() ? d.bias * affine->scale + affine->offset : affine->offset).contiguous();
  return true;
}

struct Found {
  Node* node;
  Definition definition;
  std::unique_ptr<ConvolutionMethod> method;
};

}  // namespace

int PackConvolutions(Graph& graph, const PassContext& context) {
  const std::vector<Node*> convolutions = NodesOf(graph, {"conv1d", "conv2d", "convolution", "_convolution"});
  if (convolutions.empty()) return 0;
  const auto observed = FindObservedLayouts(graph, context.tree);
  const auto budget = std::make_shared<std::atomic<int64_t>>(kFreeWinogradBytes);
  std::vector<Found> layers;
  for (Node* node : convolutions) {
    Definition definition;
    definition.keeps_strides = observed.contains(node->output());
    auto method = ReadConvolution(node, definition) ? PackedConvolution::MethodFor(definition, budget) : nullptr;
    if (!method) continue;
    context.originals.Release(definition.weight);
    *budget += definition.weight.nbytes() / 4;
    layers.push_back({node, std::move(definition), std::move(method)});
  }
  const auto first = std::ranges::find_if(layers, [](const Found& layer) { return !layer.definition.keeps_strides; });
  if (first != layers.end()) ReplaceViews(graph, first->node, observed);
  for (auto& [node, definition, method] : layers) {
    RedirectRankQueries(node);
    Chain chain(node);
    // If the strides are observed, fuse nothing more: each following operator has its own rule for its result's layout.
    if (!definition.keeps_strides) {
      Node* next = chain.Next();
      if (FoldBatchNorm(next, node->output(), definition)) chain.nodes.push_back(next);
      chain.TakeEpilogue();
    }
    chain.ReplaceBy("convolution", node->input(0),
                    std::make_unique<PackedConvolution>(std::move(definition), std::move(method), chain.epilogue));
  }
  return layers.size();
}

int ReplaceMaxPooling(Graph& graph, const PassContext&) {
  int changes = 0;
  for (Node* node : NodesOf(graph, {"max_pool2d"})) {
    Window window{};
    const auto read = [&](const char* name, int64_t least, int64_t WindowAxis::* part) {
      return ReadWindowField(node, name, least, false, window, part);
    };
    const auto stride = torch::jit::toIValue(InputNamed(node, "stride"));
    const bool is_known = stride && read("kernel_size", 1, &WindowAxis::size) &&
                          read(stride->toIntVector().empty() ? "kernel_size" : "stride", 1, &WindowAxis::stride) &&
                          read("padding", 0, &WindowAxis::padding) && read("dilation", 1, &WindowAxis::dilation);
    const auto is_simple = [](const WindowAxis& axis) { return axis.dilation == 1 && axis.padding <= axis.size / 2; };
    if (!is_known || !is_simple(window.down) || !is_simple(window.across) ||
        !IsConstant(InputNamed(node, "ceil_mode"), false))
      continue;
    Chain(node).ReplaceBy("max_pool", node->input(0), MaxPooling(window));
    ++changes;
  }
  return changes;
}

}  // namespace ltn
