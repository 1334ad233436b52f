#include <utility>

#include "bridge/buffers.h"
#include "bridge/exports.h"
#include "bridge/handles.h"
#include "engine/model/convert.h"

namespace ltn {
namespace {

Napi::Value Convert(Arguments arguments) {
  Environment& environment = Environment::Of(arguments.Env());
  auto work = [device = c10::Device(Text(arguments[1])), dtype = DTypeNamed(Text(arguments[2])),
               packet = environment.ReadPacket(arguments[3], arguments[4])] {
    return ConvertTensor(packet, device, dtype);
  };
  return environment.Perform(arguments[0], nullptr, std::move(work));
}

Napi::Value Share(Arguments arguments) { return Wrap(arguments.Env(), Unwrap<HeldTensor>(arguments[0])); }

Napi::Value Release(Arguments arguments) {
  if (arguments[0].IsArrayBuffer()) {
    ReleaseBuffer(arguments[0].As<Napi::ArrayBuffer>());
  } else {
    ReleaseHandle(arguments[0]);
  }
  return arguments.Env().Undefined();
}

}  // namespace

void ExportTensorFunctions(Napi::Object exports) {
  Export<Convert>(exports, "convert");
  Export<Share>(exports, "share");
  Export<Release>(exports, "release");
}

}  // namespace ltn
