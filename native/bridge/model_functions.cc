#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "bridge/exports.h"
#include "bridge/handles.h"
#include "engine/model/model.h"
#include "engine/wire/held_object.h"

namespace ltn {
namespace {

template <class Work>
Napi::Value Now(Napi::Env env, Strand* strand, Work&& work) {
  return Environment::Of(env).Perform(Napi::Number::New(env, 0), strand, std::forward<Work>(work));
}

std::vector<std::string> ReadTexts(Napi::Value value) {
  const auto given = value.As<Napi::Array>();
  std::vector<std::string> texts;
  for (uint32_t index = 0; index < given.Length(); ++index) texts.push_back(Text(given[index]));
  return texts;
}

std::vector<int64_t> ReadIntegers(Napi::Value value) {
  const auto given = value.As<Napi::Array>();
  std::vector<int64_t> integers;
  for (uint32_t index = 0; index < given.Length(); ++index) integers.push_back(given.Get(index).As<Napi::Number>());
  return integers;
}

PackagePlan ReadPackagePlan(Napi::Object given) {
  PackagePlan plan{Text(given["folder"]), ReadTexts(given["records"]), {}};
  const auto methods = given.Get("methods").As<Napi::Array>();
  for (uint32_t index = 0; index < methods.Length(); ++index) {
    const auto each = methods.Get(index).As<Napi::Object>();
    plan.methods.push_back({Text(each["name"]), Text(each["library"]), Text(each["weights"]), ReadTexts(each["state"]),
                            ReadIntegers(each["hostInputs"]), each.Get("weightBytes").As<Napi::Number>().Int64Value()});
  }
  return plan;
}

FormatPlan ReadFormatPlan(Napi::Object given) {
  const std::string format = Text(given["format"]);
  if (format == "export") return ExportedPlan{ReadTexts(given["programs"]), ReadTexts(given["methods"])};
  return format == "aotinductor" ? FormatPlan(ReadPackagePlan(given)) : TorchScriptPlan();
}

LoadOptions ReadLoadOptions(Napi::Object given) {
  LoadOptions options;
  options.device = c10::Device(Text(given["device"]));
  if (given.Get("dtype").IsString()) options.dtype = DTypeNamed(Text(given["dtype"]));
  options.optimize = given.Get("optimize").ToBoolean();
  options.grad = given.Get("grad").ToBoolean();
  options.cuda_graphs = given.Get("cudaGraphs").ToBoolean();
  options.quantize = given.Get("quantize").ToBoolean();
  options.concurrency = given.Get("concurrency").As<Napi::Number>();
  return options;
}

std::vector<Checksum> ReadChecksums(Napi::Array given) {
  std::vector<Checksum> checksums;
  for (uint32_t index = 0; index < given.Length(); ++index) {
    const auto each = given.Get(index).As<Napi::Object>();
    checksums.push_back(
        {Text(each["name"]), each.Get("crc").As<Napi::Number>().Uint32Value(), each.Get("compressed").ToBoolean()});
  }
  return checksums;
}

WatchOptions ReadWatchOptions(Napi::Object given) {
  WatchOptions options;
  const std::string mode = Text(given["mode"]);
  if (mode == "guard") {
    options.compilation = given.Get("compilation").As<Napi::Number>();
    options.unwatched = ReadIntegers(given["unwatched"]);
    return options;
  }
  options.mode = mode == "samples" ? WatchOptions::kSamples : WatchOptions::kDecisions;
  options.plain_items = given.Get("plainItems").ToBoolean();
  const auto merged = given.Get("merged").As<Napi::Array>();
  for (uint32_t index = 0; index < merged.Length(); ++index) options.merged.push_back(ReadIntegers(merged[index]));
  return options;
}

std::vector<OutputPath> ReadPaths(Napi::Value value) {
  const auto given = value.As<Napi::Array>();
  std::vector<OutputPath> paths(given.Length());
  for (uint32_t index = 0; index < paths.size(); ++index) {
    const auto steps = given.Get(index).As<Napi::Array>();
    for (uint32_t at = 0; at < steps.Length(); ++at) {
      paths[index].push_back(steps.Get(at).IsNull() ? std::nullopt : std::optional(Text(steps[at])));
    }
  }
  return paths;
}

std::optional<StepOptions> ReadStepOptions(Napi::Value value) {
  if (!value.IsObject()) return std::nullopt;
  const auto given = value.As<Napi::Object>();
  return StepOptions{given.Get("given").As<Napi::Number>().Uint32Value(),
                     given.Get("sealed").IsUndefined() ? nullptr : Unwrap<SealedState>(given["sealed"]),
                     given.Get("wanted").As<Napi::Number>().Uint32Value(), given.Get("salvages").ToBoolean()};
}

CallOptions ReadCallOptions(Napi::Value value) {
  CallOptions options;
  if (value.IsUndefined()) return options;
  const auto given = value.As<Napi::Object>();
  options.keep_on_device = given.Get("keepOnDevice").ToBoolean();
  options.warm_up = given.Get("warmUp").ToBoolean();
  options.step = ReadStepOptions(given["step"]);
  if (const auto watch = given.Get("watch"); watch.IsObject())
    options.watch = ReadWatchOptions(watch.As<Napi::Object>());
  if (const auto outputs = given.Get("outputs"); outputs.IsArray()) options.outputs = ReadPaths(outputs);
  if (const auto kept = given.Get("kept"); kept.IsArray()) options.kept = ReadPaths(kept);
  if (const auto in_place = given.Get("inPlace"); in_place.IsNumber())
    options.in_place = in_place.As<Napi::Number>().Uint32Value();
  bool lossless = true;
  if (const auto seed = given.Get("seed"); seed.IsBigInt())
    options.seed = seed.As<Napi::BigInt>().Uint64Value(&lossless);
  return options;
}

Napi::Value Load(Arguments arguments) {
  const auto given = arguments[2].As<Napi::Object>();
  Source source;
  source.checksums = ReadChecksums(given.Get("checksums").As<Napi::Array>());
  if (arguments[1].IsString()) {
    source.path = Text(arguments[1]);
  } else {
    const auto bytes = arguments[1].As<Napi::Uint8Array>();
    source.bytes.assign(reinterpret_cast<const char*>(bytes.Data()), bytes.ByteLength());
  }
  const LoadOptions options = ReadLoadOptions(given);
  auto work = [plan = ReadFormatPlan(given.Get("file").As<Napi::Object>()), source = std::move(source),
               options]() mutable { return Model::Load(plan, std::move(source), options); };
  return Environment::Of(arguments.Env()).Perform(arguments[0], nullptr, std::move(work), options.device);
}

Napi::Value OpenMethod(Arguments arguments) {
  const std::string named = Text(arguments[2]);
  const MethodForm form = named == "widened"  ? MethodForm::kWidened
                          : named == "setter" ? MethodForm::kSetter
                                              : MethodForm::kPlain;
  const auto model = Unwrap<Model>(arguments[0]);
  return Now(arguments.Env(), nullptr, [&] { return model->Open(Text(arguments[1]), form); });
}

Napi::Value Attribute(Arguments arguments) {
  const auto model = Unwrap<Model>(arguments[0]);
  const Packet state = Environment::Of(arguments.Env()).ReadPacket(arguments[2], arguments[3]);
  const std::optional<StepOptions> step = ReadStepOptions(arguments[4]);
  return Now(arguments.Env(), &model->strand(), [&] { return model->Attribute(Text(arguments[1]), state, step); });
}

Napi::Value StartState(Arguments arguments) {
  const auto model = Unwrap<Model>(arguments[0]);
  return Now(arguments.Env(), nullptr, [&] { return model->StartState(); });
}

Napi::Value Optimization(Arguments arguments) {
  const auto method = Unwrap<HeldMethod>(arguments[0]);
  return Now(arguments.Env(), &method->model->strand(), [&] { return method->model->Optimization(method->callable); });
}

Napi::Value Call(Arguments arguments) {
  Environment& environment = Environment::Of(arguments.Env());
  const auto method = Unwrap<HeldMethod>(arguments[1]);
  auto work = [method, packet = environment.ReadPacket(arguments[2], arguments[3], method->model->device()),
               options = ReadCallOptions(arguments[4])] {
    return method->model->Call(method->callable, packet, options);
  };
  return environment.Perform(arguments[0], &method->model->strand(), std::move(work));
}

Napi::Value Close(Arguments arguments) {
  const auto model = Unwrap<Model>(arguments[1]);
  ReleaseHandle(arguments[1]);
  // So that it starts only when every accepted call has finished.
  model->strand().Serialize();
  return Environment::Of(arguments.Env()).Perform(arguments[0], &model->strand(), [model] { return model->Close(); });
}

Napi::Value DescribeObjectMethod(Arguments arguments) {
  const auto object = Unwrap<HeldObject>(arguments[0]);
  return Now(arguments.Env(), nullptr, [&] { return object->DescribeMethod(Text(arguments[1])); });
}

Napi::Value CallObjectMethod(Arguments arguments) {
  const auto object = Unwrap<HeldObject>(arguments[0]);
  const Packet packet = Environment::Of(arguments.Env()).ReadPacket(arguments[2], arguments[3]);
  return Now(arguments.Env(), nullptr, [&] { return object->Call(Text(arguments[1]), packet); });
}

}  // namespace

void ExportModelFunctions(Napi::Object exports) {
  Export<Load>(exports, "load");
  Export<OpenMethod>(exports, "openMethod");
  Export<Attribute>(exports, "attribute");
  Export<StartState>(exports, "startState");
  Export<Optimization>(exports, "optimization");
  Export<Call>(exports, "call");
  Export<Close>(exports, "close");
  Export<DescribeObjectMethod>(exports, "describeObjectMethod");
  Export<CallObjectMethod>(exports, "callObjectMethod");
}

}  // namespace ltn
