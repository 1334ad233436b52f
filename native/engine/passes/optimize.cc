#include <torch/csrc/jit/passes/constant_propagation.h>
#include <torch/csrc/jit/passes/dead_code_elimination.h>

#include "engine/passes/passes.h"

namespace ltn {

void Optimize(GraphPtr& graph, const ObjectPtr& self, const ObjectPtr& root, const Writes& writes, c10::Device device) {
  FreezeAttributes(*graph, self, root, writes);
  FoldGradientChecks(*graph);
  if (writes.changed_in_place.empty()) {
    torch::jit::ConstantPropagation(graph, /*ignore_custom_classes=*/true);
  } else {
    // A folded zeros() that one method stores and another adds to would not be zero the next time.
    torch::jit::ConstantPropagationImmutableTypes(graph);
  }
  RemoveIdleDropout(*graph);
  torch::jit::EliminateDeadCode(graph);
  if (!device.is_cpu()) return;
  FuseAttention(*graph);
  PackLinearLayers(*graph);
  PackConvolutions(*graph);
  KeepChannelsLast(*graph);
  LoopScalarArithmetic(*graph);
  // The interpreter keeps even unused constants alive.
  torch::jit::EliminateDeadCode(graph);
}

}  // namespace ltn
