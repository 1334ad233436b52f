#include <algorithm>
#include <unordered_set>
#include <vector>

#include "engine/kernels/convolution.h"
#include "engine/kernels/registry.h"
#include "engine/passes/passes.h"

namespace ltn {
namespace {

// As fast on channels-last memory, and its result is channels-last too.
bool PassesLayoutOn(const Node* node) {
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

// This is a matter of speed alone. A convolution whose strides the model could notice keeps Python's in any case.
int KeepChannelsLast(Graph& graph, const PassContext&) {
  // The values whose users are all at home with channels last. Going backwards, every user is judged before the value.
  std::unordered_set<const Value*> welcome;
  // A convolution that was not packed takes another kernel for channels-last memory, which can crash on wide padding.
  const bool all_packed = !AnyNode(graph, [](const Node* node) {
    return node->kind().is_aten() && InputNamed(node, "dilation") && InputNamed(node, "weight");
  });
  const auto accepts = [&](const torch::jit::Use& use) {
    const Node* user = use.user;
    return user == graph.return_node() || ConvolutionOf(user) != nullptr ||
           (KernelOf(user) != nullptr && use.offset == 0) || Is(user, {"size", "dim", "dtype", "device"}) ||
           (all_packed && Is(user, {"reshape", "flatten", "permute", "transpose", "squeeze"})) ||
           (PassesLayoutOn(user) && user->outputs().size() == 1 && welcome.contains(user->output()));
  };
  const std::vector<Node*> nodes = AllNodes(graph);
  int changes = 0;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if ((*node)->outputs().size() != 1) continue;
    const Value* output = (*node)->output();
    if (!std::all_of(output->uses().begin(), output->uses().end(), accepts)) continue;
    welcome.insert(output);
    auto* layer = ConvolutionOf(*node);
    if (layer == nullptr || !layer->LeaveChannelsLast()) continue;
    (*node)->s_(attr::layout, "channels_last");
    ++changes;
  }
  return changes;
}

}  // namespace ltn
