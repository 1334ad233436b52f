#include "engine/passes/passes.h"

namespace ltn {
namespace {

// Detects a factory call in a traced part of a scripted module: the tracer passes every argument, even `pin_memory`.
bool LooksTraced(Node* node) {
  const Value* pinned = InputNamed(node, "pin_memory");
  return pinned != nullptr && IsConstant(pinned, false);
}

bool IsBakedIn(Node* node, Value* given, c10::Device device, bool traced) {
  // The loader moves a module's tensors, but an attribute such as self.device still names their old device.
  Node* source = given->node();
  if (source->kind() == prim::GetAttr) {
    return IsModule(source->input()) && given->type()->kind() == c10::TypeKind::DeviceObjType;
  }
  const auto baked = torch::jit::toIValue(given);
  if (!baked || !baked->isDevice() || baked->toDevice() == device || baked->toDevice().is_meta()) return false;
  // In scripted code, the author named the CPU on purpose. In a trace, it is only where the example ran.
  return !baked->toDevice().is_cpu() || traced || LooksTraced(node);
}

// Whether the operator needs its second argument on the CPU, whatever the device.
bool TakesHostArgument(Node* node) {
  return Is(node, {"_pack_padded_sequence", "_pad_packed_sequence", "tensor_split"}) &&
         node->input(1)->type()->kind() == c10::TypeKind::TensorType;
}

}  // namespace

void RetargetDevices(Graph& graph, c10::Device device, bool traced) {
  for (Node* node : AllNodes(graph)) {
    const torch::jit::WithInsertPoint here(node);
    if (node->kind() == c10::Symbol::aten("cuda")) {
      node->output()->replaceAllUsesWith(graph.insert(aten::to, {node->input(), graph.insertConstant(device)}));
      node->destroy();
    } else if (!device.is_cpu() && TakesHostArgument(node)) {
      node->replaceInput(1, graph.insert(c10::Symbol::aten("cpu"), {node->input(1)}));
    } else if (Value* given = InputNamed(node, "device"); given != nullptr && IsBakedIn(node, given, device, traced)) {
      node->replaceInputWith(given, graph.insertConstant(device));
    }
  }
}

}  // namespace ltn
