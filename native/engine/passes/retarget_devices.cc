#include <algorithm>

#include "engine/passes/passes.h"

namespace ltn {
namespace {

// These want some of their arguments on the CPU whatever the device is.
bool FeedsHostArgument(Node* node) {
  return std::any_of(node->outputs().begin(), node->outputs().end(), [](Value* output) {
    return std::any_of(output->uses().begin(), output->uses().end(), [](const torch::jit::Use& use) {
      return use.offset == 1 && Is(use.user, {"_pack_padded_sequence", "_pad_packed_sequence", "tensor_split"});
    });
  });
}

// A traced part of a scripted module is known by its factories, for which the tracer spells out every argument.
bool LooksTraced(Node* node) {
  const Value* pinned = InputNamed(node, "pin_memory");
  return pinned != nullptr && IsConstant(pinned, false);
}

}  // namespace

void RetargetDevices(Graph& graph, c10::Device device, bool traced) {
  for (Node* node : AllNodes(graph)) {
    Value* given = InputNamed(node, "device");
    const auto baked = given != nullptr ? torch::jit::toIValue(given) : std::nullopt;
    if (!baked || !baked->isDevice() || baked->toDevice() == device || baked->toDevice().is_meta()) continue;
    // A script that names the CPU means it.
    if (baked->toDevice().is_cpu() && (!(traced || LooksTraced(node)) || FeedsHostArgument(node))) continue;
    const torch::jit::WithInsertPoint here(node);
    node->replaceInputWith(given, graph.insertConstant(device));
  }
}

}  // namespace ltn
