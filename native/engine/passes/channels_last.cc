#include <algorithm>
#include <unordered_set>
#include <vector>

#include "engine/kernels/convolution.h"
#include "engine/kernels/registry.h"
#include "engine/passes/passes.h"

namespace ltn {
namespace {

// Whether the operator is as fast on channels-last input, and then returns a channels-last result.
bool PreservesChannelsLast(const Node* node) {
  std::string_view name = node->kind().toUnqualString();
  if (name.ends_with('_')) name.remove_suffix(1);
  // clang-format off
  static const auto* names = new std::unordered_set<std::string_view>{
      "add", "sub", "mul", "div", "clamp", "relu", "relu6", "leaky_relu", "gelu", "silu", "sigmoid", "tanh", "hardtanh",
      "hardswish", "hardsigmoid", "batch_norm", "mean", "max_pool2d", "avg_pool2d", "adaptive_avg_pool2d",
      "upsample_nearest2d", "upsample_bilinear2d", "cat", "slice", "pow", "sqrt", "constant_pad_nd", "to"};
  // clang-format on
  return (node->kind().is_aten() && names->contains(name)) ||
         (node->kind() == prim::ListConstruct && SoleUser(node->output()) != nullptr);
}

PackedConvolution* ConvolutionOf(const Node* node) { return dynamic_cast<PackedConvolution*>(KernelOf(node)); }

}  // namespace

// This pass affects only speed. A convolution whose strides the model can observe always keeps PyTorch's strides.
int KeepChannelsLast(Graph& graph, const PassContext&) {
  // The values whose users all handle channels-last well. The loop runs backwards, so it visits users before values.
  std::unordered_set<const Value*> may_be_channels_last;
  // LibTorch's own convolution picks a different kernel for channels-last input, which can crash on wide padding.
  const bool all_packed = !AnyNode(graph, [](const Node* node) {
    return node->kind().is_aten() && InputNamed(node, "dilation") && InputNamed(node, "weight");
  });
  const auto accepts = [&](const torch::jit::Use& use) {
    const Node* user = use.user;
    return user == graph.return_node() || ConvolutionOf(user) != nullptr ||
           (KernelOf(user) != nullptr && use.offset == 0) || Is(user, {"size", "dim", "dtype", "device"}) ||
           (all_packed && Is(user, {"reshape", "flatten", "permute", "transpose", "squeeze"})) ||
           (PreservesChannelsLast(user) && user->outputs().size() == 1 &&
            may_be_channels_last.contains(user->output()));
  };
  const std::vector<Node*> nodes = AllNodes(graph);
  int changes = 0;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if ((*node)->outputs().size() != 1) continue;
    const Value* output = (*node)->output();
    if (!std::all_of(output->uses().begin(), output->uses().end(), accepts)) continue;
    may_be_channels_last.insert(output);
    auto* layer = ConvolutionOf(*node);
    if (layer == nullptr || !layer->LeaveChannelsLast()) continue;
    (*node)->s_(attr::layout, "channels_last");
    ++changes;
  }
  return changes;
}

}  // namespace ltn
