#include "engine/script/preparation.h"

#include "engine/passes/passes.h"
#include "engine/script/graphs.h"

namespace ltn {
namespace {

using c10::IValue;

// Module::to would cast integer buffers too, and miss tensors that are neither parameters nor buffers.
class TensorAdjuster {
 public:
  explicit TensorAdjuster(const LoadOptions& options) : options_(options) {}

  void AdjustAll(const IValue& root) const {
    root.visit([&](const IValue& part) {
      if (part.isTensor() && part.toTensor().defined()) Adjust(part.toTensor());
      return part.isCustomClass();
    });
  }

  // In place, so that tied weights stay tied.
  void Adjust(const at::Tensor& tensor) const {
    if (!options_.grad && tensor.requires_grad() && tensor.is_leaf()) tensor.set_requires_grad(false);
    if (options_.dtype && tensor.is_floating_point() && tensor.scalar_type() != *options_.dtype) {
      tensor.set_data(tensor.to(*options_.dtype));
    }
  }

 private:
  const LoadOptions& options_;
};

}  // namespace

void PrepareModule(const torch::jit::Module& module, const LoadOptions& options, bool traced) {
  ForEachModule(module._ivalue(), [](const ObjectPtr& each) {
    if (const auto slot = each->type()->findAttributeSlot("training")) each->setSlot(*slot, false);
  });
  TensorAdjuster adjuster(options);
  adjuster.AdjustAll(IValue(module._ivalue()));
  for (const GraphPtr& graph : AllGraphs(module)) {
    for (Node* node : AllNodes(*graph)) {
      if (node->kind() != prim::Constant) continue;
      const auto constant = torch::jit::toIValue(node->output());
      // The tracer turns Python numbers into 0-d tensors, which take no part in choosing a result's dtype.
      if (constant && !(constant->isTensor() && constant->toTensor().dim() == 0)) adjuster.AdjustAll(*constant);
    }
    RetargetDevices(*graph, options.device, traced);
  }
}

}  // namespace ltn
