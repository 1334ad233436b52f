#include "engine/wire/held_object.h"

#include <torch/csrc/jit/python/update_graph_executor_opt.h>

#include <string>
#include <utility>
#include <vector>

#include "engine/devices/devices.h"
#include "engine/wire/describe.h"
#include "engine/wire/pack.h"
#include "engine/wire/unpack.h"

namespace ltn {

HeldObject::HeldObject(const c10::IValue& original, c10::Device device)
    : unit(original.toObjectRef().compilation_unit()), object(original.deepcopy()), device(device) {
  object.visit([&](const c10::IValue& part) {
    if (part.isTensor() && part.toTensor().defined()) bytes_ += part.toTensor().numel() * part.toTensor().itemsize();
    return false;
  });
}

std::string HeldObject::ClassName() const { return ShortName(*object.toObjectRef().type()); }

c10::IValue HeldObject::MethodNames() const {
  c10::List<std::string> names;
  for (const torch::jit::Function* method : object.toObjectRef().type()->methods()) {
    if (method->name() != "__init__") names.push_back(method->name());
  }
  return names;
}

c10::IValue HeldObject::Fields() const {
  const auto& instance = object.toObjectRef();
  auto fields = Record();
  for (size_t slot = 0; slot < instance.slots().size(); ++slot) {
    // A capsule is the C++ object inside a custom class.
    if (!instance.getSlot(slot).isCapsule())
      fields.insert(instance.type()->getAttributeName(slot), instance.getSlot(slot));
  }
  return fields;
}

Packet HeldObject::DescribeMethod(const std::string& name) const {
  Lane lane(ThreadStream(device));
  return lane.Run(code::kArgument, [&] {
    return Pack(DescribeSignature(WithoutSelf(object.toObjectRef().type()->getMethod(name).getSchema())), lane);
  });
}

Packet HeldObject::Call(const std::string& name, const Packet& arguments) const {
  const c10::InferenceMode inference;
  const torch::jit::GraphOptimizerEnabledGuard no_profiling(false);
  Lane lane(ThreadStream(device));
  return lane.Run(code::kExecution, [&] {
    torch::jit::Function& method = object.toObjectRef().type()->getMethod(name);
    std::vector<c10::IValue> stack = UnpackArguments(arguments, WithoutSelf(method.getSchema()).arguments(), lane);
    stack.insert(stack.begin(), object);
    if (auto* graph = torch::jit::tryToGraphFunction(method)) {
      const torch::jit::Code& code = graph->get_executor().getPlanFor(stack, /*remaining_bailout_depth=*/0).code;
      torch::jit::InterpreterState(code, ForkLauncher(device)).run(stack);
    } else {
      method.run(stack);
    }
    return Pack(c10::ivalue::Tuple::create(std::move(stack.back()), Fields()), lane);
  });
}

}  // namespace ltn
