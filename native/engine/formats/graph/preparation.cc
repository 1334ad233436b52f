#include "engine/formats/graph/preparation.h"

#include "engine/ir/graphs.h"
#include "engine/passes/passes.h"

namespace ltn {

void PrepareModule(const torch::jit::Module& module, c10::Device device, bool traced) {
  ForEachModule(module._ivalue(), [](const ObjectPtr& each) {
    if (const auto slot = each->type()->findAttributeSlot("training")) each->setSlot(*slot, false);
  });
  for (const GraphPtr& graph : AllGraphs(module)) RetargetDevices(*graph, device, traced);
}

}  // namespace ltn
