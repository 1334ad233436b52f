#include <string>
#include <utility>

#include "bridge/buffers.h"
#include "bridge/exports.h"
#include "bridge/handles.h"
#include "engine/model/convert.h"
#include "engine/model/operator_call.h"
#include "engine/model/resident_tensors.h"

namespace ltn {
namespace {

Napi::Value Convert(Arguments arguments) {
  Environment& environment = Environment::Of(arguments.Env());
  const c10::Device device(Text(arguments[1]));
  auto work = [device, dtype = DTypeNamed(Text(arguments[2])),
               packet = environment.ReadPacket(arguments[3], arguments[4], device)] {
    return ConvertTensor(packet, device, dtype);
  };
  return environment.Perform(arguments[0], nullptr, std::move(work), device);
}

template <Packet (*Work)(const Packet&, c10::Device)>
Napi::Value OnDevice(Arguments arguments) {
  Environment& environment = Environment::Of(arguments.Env());
  const c10::Device device(Text(arguments[1]));
  auto work = [device, packet = environment.ReadPacket(arguments[2], arguments[3])] { return Work(packet, device); };
  return environment.Perform(arguments[0], nullptr, std::move(work), device);
}

Napi::Value Overloads(Arguments arguments) {
  return PerformNow(arguments.Env(), nullptr, [&] { return DescribeOverloads(Text(arguments[0])); });
}

Napi::Value OperatorNames(Arguments arguments) { return ToJs(arguments.Env(), ListAtenOperators()); }

Napi::Value Operate(Arguments arguments) {
  Environment& environment = Environment::Of(arguments.Env());
  const auto overload = Unwrap<HeldOperator>(arguments[0]);
  const c10::Device device(Text(arguments[1]));
  const Packet packet = environment.ReadPacket(arguments[2], arguments[3], device, /*borrows=*/true);
  const ResultBuffers results(arguments[4].As<Napi::Function>());
  return PerformNow(arguments.Env(), nullptr, [&] { return overload->Call(packet, device); });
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
  Export<OnDevice<MakeResident>>(exports, "makeResident");
  Export<OnDevice<OverwriteTensors>>(exports, "overwrite");
  Export<Overloads>(exports, "overloads");
  Export<OperatorNames>(exports, "operatorNames");
  Export<Operate>(exports, "operate");
  Export<Share>(exports, "share");
  Export<Release>(exports, "release");
}

}  // namespace ltn
