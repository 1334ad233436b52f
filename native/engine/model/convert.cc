#include "engine/model/convert.h"

#include <utility>

#include "engine/devices/devices.h"
#include "engine/wire/pack.h"
#include "engine/wire/unpack.h"

namespace ltn {

Packet ConvertTensor(const Packet& arguments, c10::Device device, at::ScalarType dtype) {
  const auto* held =
      arguments.attachments.empty() ? nullptr : dynamic_cast<HeldTensor*>(arguments.attachments[0].get());
  const c10::InferenceMode inference;
  // On the way to the host, the work belongs on a stream of the device that the tensor is on.
  Lane lane(TransferStream(device.is_cpu() && held != nullptr ? held->tensor.device() : device));
  return lane.Run(code::kArgument, [&] {
    at::Tensor converted = UnpackArguments(arguments, {c10::Argument("tensor")}, lane)[0].toTensor().to(dtype);
    return Pack(std::move(converted), lane, {.keep_on_device = !device.is_cpu()});
  });
}

}  // namespace ltn
