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

// Undefined counts as an empty array.
template <class Read>
auto ReadEach(Napi::Value value, const Read& read) {
  std::vector<decltype(read(value))> items;
  const uint32_t count = value.IsUndefined() ? 0 : value.As<Napi::Array>().Length();
  for (uint32_t index = 0; index < count; ++index) items.push_back(read(value.As<Napi::Array>().Get(index)));
  return items;
}

std::vector<std::string> ReadTexts(Napi::Value value) { return ReadEach(value, Text); }

std::vector<int64_t> ReadIntegers(Napi::Value value) {
  return ReadEach(value, [](Napi::Value item) { return item.As<Napi::Number>().Int64Value(); });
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

std::shared_ptr<StepState> ReadState(Napi::Value value) { return value.IsNull() ? nullptr : Unwrap<StepState>(value); }

std::optional<StepOptions> ReadStepOptions(Napi::Value value) {
  if (!value.IsObject()) return std::nullopt;
  const auto given = value.As<Napi::Object>();
  return StepOptions{ReadState(given["state"]), given.Get("salvages").ToBoolean()};
}

CallOptions ReadCallOptions(Napi::Value value) {
  CallOptions options;
  if (value.IsUndefined()) return options;
  const auto given = value.As<Napi::Object>();
  options.keep_on_device = given.Get("keepOnDevice").ToBoolean();
  options.warm_up = given.Get("warmUp").ToBoolean();
  options.step = ReadStepOptions(given["step"]);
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
  const std::optional<StepOptions> step = ReadStepOptions(arguments[2]);
  return Now(arguments.Env(), &model->strand(), [&] { return model->Attribute(Text(arguments[1]), step); });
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

Napi::Value CallGroup(Arguments arguments) {
  Environment& environment = Environment::Of(arguments.Env());
  const auto method = Unwrap<HeldMethod>(arguments[1]);
  GroupInput input{environment.ReadPacket(arguments[2], arguments[3]), ReadEach(arguments[4], ReadCallOptions),
                   ReadEach(arguments[5], ReadState),
                   arguments[6].IsUndefined() ? nullptr : Unwrap<StopSwitches>(arguments[6])->flags};
  auto work = [method, input = std::move(input)] { return method->model->CallGroup(method->callable, input); };
  return environment.Perform(arguments[0], &method->model->strand(), std::move(work));
}

Napi::Value NewStopSwitches(Arguments arguments) {
  return Wrap(arguments.Env(), std::make_shared<StopSwitches>(arguments[0].As<Napi::Number>().Uint32Value()));
}

Napi::Value Stop(Arguments arguments) {
  Unwrap<StopSwitches>(arguments[0])->flags->at(arguments[1].As<Napi::Number>().Uint32Value()) = true;
  return arguments.Env().Undefined();
}

Napi::Value LockstepReport(Arguments arguments) {
  const auto method = Unwrap<HeldMethod>(arguments[0]);
  return Now(arguments.Env(), nullptr, [&] { return PackOnHost(method->history->tally.Report()); });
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
  Export<Optimization>(exports, "optimization");
  Export<Call>(exports, "call");
  Export<CallGroup>(exports, "callGroup");
  Export<NewStopSwitches>(exports, "newStopSwitches");
  Export<Stop>(exports, "stop");
  Export<LockstepReport>(exports, "lockstepReport");
  Export<Close>(exports, "close");
  Export<DescribeObjectMethod>(exports, "describeObjectMethod");
  Export<CallObjectMethod>(exports, "callObjectMethod");
}

}  // namespace ltn
