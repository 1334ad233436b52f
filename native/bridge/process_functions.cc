#include <algorithm>
#include <cctype>
#include <string>
#include <utility>
#include <vector>

#include "bridge/exports.h"
#include "engine/base/host_allocator.h"
#include "engine/devices/cuda_driver.h"
#include "engine/devices/devices.h"
#include "engine/threads/thread_count.h"
#include "engine/wire/pack.h"
#include "ops/libraries.h"

namespace ltn {
namespace {

Napi::Value Attach(Arguments arguments) {
  const Napi::Env env = arguments.Env();
  // A test runner may evaluate the package again on the same thread; each load of the addon is its own environment.
  if (env.GetInstanceData<Environment>() != nullptr) throw Failure(code::kArgument, "The addon is already attached.");
  env.SetInstanceData(new Environment(env, arguments[0].As<Napi::ArrayBuffer>(), arguments[1].As<Napi::Function>(),
                                      arguments[2].As<Napi::Function>(), arguments[3].ToBoolean()));
  return env.Undefined();
}

Napi::Value Cancel(Arguments arguments) {
  Environment::Of(arguments.Env()).Cancel(arguments[0].As<Napi::Number>().Int64Value());
  return arguments.Env().Undefined();
}

Napi::Value Capability(Arguments arguments) {
  return Napi::Number::New(arguments.Env(), CudaCapability(arguments[0].As<Napi::Number>()));
}

Napi::Value ListLibraries(Arguments arguments) { return ToJs(arguments.Env(), LibrariesUsingTorch()); }

Napi::Value OpenLibraryAlone(Arguments arguments) {
  const auto open = [&] { arguments[1].As<Napi::Function>().Call({}); };
  return Napi::Boolean::New(arguments.Env(), OpenIfUnchanged(arguments[0].As<Napi::Number>().Uint32Value(), open));
}

Napi::Value Devices(Arguments arguments) {
  const DeviceCount found = CountDevices(Text(arguments[0]));
  auto result = Napi::Object::New(arguments.Env());
  result["count"] = found.count;
  if (!found.problem.empty()) result["problem"] = found.problem;
  return result;
}

Napi::Value StartDriver(Arguments arguments) {
  auto work = [type = Text(arguments[1])] {
    CountDevices(type);
    return PackOnHost({});
  };
  return Environment::Of(arguments.Env()).Perform(arguments[0], nullptr, std::move(work));
}

Napi::Value Lost(Arguments arguments) { return ToJs(arguments.Env(), LostDevices()); }

Napi::Value Memory(Arguments arguments) {
  const Napi::Env env = arguments.Env();
  auto devices = Napi::Array::New(env);
  for (const DeviceMemory& figures : MeasureDevices()) {
    auto device = Napi::Object::New(env);
    device["device"] = figures.device;
    device["allocated"] = static_cast<double>(figures.allocated);
    device["reserved"] = static_cast<double>(figures.reserved);
    devices[devices.Length()] = device;
  }
  auto result = Napi::Object::New(env);
  result["models"] = static_cast<double>(live.models);
  result["tensors"] = static_cast<double>(live.tensors);
  result["bytes"] = static_cast<double>(live.bytes);
  if (devices.Length() == 0 && live.device_bytes == 0) return result;
  result["deviceBytes"] = static_cast<double>(live.device_bytes);
  result["devices"] = devices;
  return result;
}

Napi::Value ReleaseCached(Arguments arguments) {
  ReleaseCachedMemory();
  ReleaseHostCache();
  return arguments.Env().Undefined();
}

Napi::Value Trim(Arguments arguments) {
  TrimHeap();
  return arguments.Env().Undefined();
}

Napi::Value SetThreads(Arguments arguments) {
  SetThreadCounts(arguments[0].As<Napi::Number>(), arguments[1].As<Napi::Number>(), arguments[2].ToBoolean());
  return arguments.Env().Undefined();
}

Napi::Value TakeIdleCores(Arguments arguments) {
  const bool is_idle = !IsAnyTaskRunning();
  if (is_idle) ReleaseIdleTeams();
  return Napi::Boolean::New(arguments.Env(), is_idle);
}

Napi::Value SetQuantizedEngine(Arguments arguments) {
  std::vector<std::string> names;
  for (const at::QEngine engine : at::globalContext().supportedQEngines()) {
    std::string name = c10::toString(engine);
    std::transform(name.begin(), name.end(), name.begin(), [](unsigned char letter) { return std::tolower(letter); });
    if (name == Text(arguments[0])) {
      at::globalContext().setQEngine(engine);
      return arguments.Env().Undefined();
    }
    if (engine != at::kNoQEngine) names.push_back(name);
  }
  throw Failure(code::kArgument, "options.quantizedEngine: this LibTorch has no " + Text(arguments[0]) +
                                     ". It has: " + c10::Join(", ", names) + ".");
}

Napi::Value Threads(Arguments arguments) {
  auto result = Napi::Object::New(arguments.Env());
  result["count"] = ThreadCount();
  result["chosen"] = ThreadCountIsChosen();
  return result;
}

}  // namespace

void ExportProcessFunctions(Napi::Object exports) {
  static std::once_flag once;
  std::call_once(once, [] {
    // On recent GPUs LibTorch prefers cuDNN's attention in half precision. cuDNN builds and keeps a plan for every new
    // shape, which takes longer than the call, and has been reported to give wrong answers with few key heads.
    at::globalContext().setSDPUseCuDNN(false);
#if defined(__aarch64__)
    // LibTorch defaults to the x86 engine even on ARM, and no quantised file loads with that engine.
    if (std::ranges::count(at::globalContext().supportedQEngines(), at::kQNNPACK) > 0)
      at::globalContext().setQEngine(at::kQNNPACK);
#endif
  });
  Export<Attach>(exports, "attach");
  Export<Cancel>(exports, "cancel");
  Export<Capability>(exports, "cudaCapability");
  Export<ListLibraries>(exports, "librariesUsingTorch");
  Export<OpenLibraryAlone>(exports, "openIfUnchanged");
  Export<Devices>(exports, "devices");
  Export<StartDriver>(exports, "startDriver");
  Export<TakeIdleCores>(exports, "takeIdleCores");
  Export<Lost>(exports, "lostDevices");
  Export<Memory>(exports, "memory");
  Export<ReleaseCached>(exports, "releaseCachedMemory");
  Export<SetThreads>(exports, "setThreads");
  Export<Trim>(exports, "trimHeap");
  Export<SetQuantizedEngine>(exports, "setQuantizedEngine");
  Export<Threads>(exports, "threads");
}

}  // namespace ltn
