#include "engine/kernels/full_range.h"

#include <map>
#include <string_view>

#include "engine/passes/matching/match.h"
#include "engine/passes/passes.h"

namespace ltn {

int GuardInt8Layers(Graph& graph, const PassContext&) {
  static const std::map<std::string_view, int> kSpatialAxes{
      {"linear", 0},           {"conv1d", 1},           {"conv2d", 2},          {"conv3d", 3},
      {"conv_transpose1d", 1}, {"conv_transpose2d", 2}, {"conv_transpose3d", 3}};
  constexpr std::string_view kRelu = "_relu";
  int changes = 0;
  for (Node* node : AllNodes(graph)) {
    if (!std::string_view(node->kind().toQualString()).starts_with("quantized::")) continue;
    // A dynamically quantized layer limits its input to seven bits if `reduce_range` is set, as PyTorch's modules do.
    const auto reduces = node->schema().argumentIndexWithName("reduce_range");
    if (reduces && torch::jit::toIValue(node->input(*reduces)) != c10::IValue(true)) {
      const torch::jit::WithInsertPoint here(node);
      node->replaceInput(*reduces, graph.insertConstant(true));
      ++changes;
    }
    std::string_view name = node->kind().toUnqualString();
    const bool has_relu = name.ends_with(kRelu);
    if (has_relu) name.remove_suffix(kRelu.size());
    if (!kSpatialAxes.contains(name)) continue;
    // Older files also pass a convolution's strides and padding, which are ignored in favour of the packed weights'.
    const auto inputs = node->inputs();
    Match match;
    match.Add(node);
    match.ReplaceBy("full_range", {inputs[0], inputs[1], inputs[inputs.size() - 2], inputs.back()},
                    FullRangeLayer(kSpatialAxes.at(name), has_relu));
    node->destroy();
    ++changes;
  }
  return changes;
}

}  // namespace ltn
