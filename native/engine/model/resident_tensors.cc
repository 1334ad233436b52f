#include "engine/model/resident_tensors.h"

#include <utility>
#include <vector>

#include "engine/devices/devices.h"
#include "engine/wire/pack.h"
#include "engine/wire/unpack.h"

namespace ltn {
namespace {

constexpr TensorUse kOnlyRead{.written = false};

c10::Argument ListOfTensors() { return c10::Argument("tensors", c10::ListType::ofTensors()); }

}  // namespace

Packet MakeResident(const Packet& arguments, c10::Device device) {
  const at::NoGradGuard no_grad;
  Lane lane(TransferStream(device));
  return lane.Run(code::kArgument, [&] {
    // Packing copies whatever is only a view.
    c10::IValue tensors = std::move(UnpackArguments(arguments, {ListOfTensors()}, lane, {kOnlyRead})[0]);
    return Pack(std::move(tensors), lane, {.resident = {OutputPath()}});
  });
}

Packet OverwriteTensors(const Packet& arguments, c10::Device device) {
  const c10::InferenceMode inference;
  Lane lane(TransferStream(device));
  return lane.Run(code::kExecution, [&] {
    const auto given = UnpackArguments(arguments, {ListOfTensors(), ListOfTensors()}, lane, {kOnlyRead, kOnlyRead});
    const std::vector<at::Tensor> targets = given[0].toTensorVector(), sources = given[1].toTensorVector();
    for (size_t index = 0; index < targets.size(); ++index) targets[index].copy_(sources.at(index));
    return Pack(c10::IValue(), lane);
  });
}

}  // namespace ltn
