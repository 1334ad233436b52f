#include <algorithm>
#include <unordered_set>
#include <vector>

#include "engine/kernels/convolution.h"
#include "engine/passes/fusion.h"
#include "engine/passes/passes.h"

namespace ltn {
namespace {

// Gives the same values for any strides, and may pass them on to its result.
bool PassesLayoutOn(const Node* node) {
  std::string_view name = node->kind().toUnqualString();
  if (name.ends_with('_')) name.remove_suffix(1);
  static const auto* names = new std::unordered_set<std::string_view>{"add",
                                                                      "sub",
                                                                      "mul",
                                                                      "div",
                                                                      "clamp",
                                                                      "relu",
                                                                      "relu6",
                                                                      "leaky_relu",
                                                                      "gelu",
                                                                      "silu",
                                                                      "sigmoid",
                                                                      "tanh",
                                                                      "hardtanh",
                                                                      "hardswish",
                                                                      "hardsigmoid",
                                                                      "batch_norm",
                                                                      "mean",
                                                                      "max_pool2d",
                                                                      "avg_pool2d",
                                                                      "adaptive_avg_pool2d",
                                                                      "upsample_nearest2d",
                                                                      "upsample_bilinear2d",
                                                                      "cat"};
  return (node->kind().is_aten() && names->contains(name)) ||
         (node->kind() == prim::ListConstruct && SoleUser(node->output()) != nullptr);
}

bool IsReshape(const Node* node) { return node->kind() == aten::reshape || node->kind() == aten::flatten; }

// A reshape may still pass on odd strides, to users that this pass does not follow.
bool MayReadStrides(const Node* node) {
  const bool foreign = !node->kind().is_aten() && !node->kind().is_prim() && LayerOf(node) == nullptr;
  return foreign || Is(node, {"as_strided", "stride", "is_contiguous", "view", "view_as", "view_as_complex",
                              "CallMethod", "fork"});
}

// A reshape of channels-last memory is a copy, not a view, which only a later write could tell.
const Node* LastObserver(const std::vector<Node*>& nodes) {
  const auto found = std::find_if(nodes.rbegin(), nodes.rend(),
                                  [](Node* node) { return !MutatedInputs(node).empty() || MayReadStrides(node); });
  return found == nodes.rend() ? nullptr : *found;
}

}  // namespace

void KeepChannelsLast(Graph& graph) {
  const auto convolution = [](const Node* node) { return dynamic_cast<PackedConvolution*>(LayerOf(node)); };
  std::vector<Node*> nodes = AllNodes(graph);
  if (std::none_of(nodes.begin(), nodes.end(), convolution)) return;

  // reshape is view wherever view works, and it also works for strides that the model's author never saw.
  for (Node* view : NodesOf(graph, {"view"})) {
    if (view->input(1)->type()->kind() != c10::TypeKind::ListType) continue;
    view->replaceWithNewSymbol(aten::reshape);
    view->destroy();
  }
  nodes = AllNodes(graph);
  const Node* last_observer = LastObserver(nodes);
  // Values whose strides nothing can notice. Going backwards, every user is judged before the value is.
  std::unordered_set<const Value*> indifferent;
  const auto accepts = [&](const torch::jit::Use& use) {
    const Node* user = use.user;
    if (user == graph.return_node() || LayerOf(user) != nullptr || Is(user, {"size", "dim", "dtype", "device"}))
      return true;
    if (IsReshape(user))
      return user->owningBlock() == graph.block() && (last_observer == nullptr || last_observer->isBefore(user));
    return PassesLayoutOn(user) && user->outputs().size() == 1 && indifferent.contains(user->output());
  };
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if ((*node)->outputs().size() != 1) continue;
    const Value* output = (*node)->output();
    if (!std::all_of(output->uses().begin(), output->uses().end(), accepts)) continue;
    indifferent.insert(output);
    if (PackedConvolution* layer = convolution(*node)) {
      layer->LeaveChannelsLast();
      (*node)->s_(attr::layout, "channels_last");
    }
  }
}

}  // namespace ltn
