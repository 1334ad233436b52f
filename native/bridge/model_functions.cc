#include <algorithm>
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

std::vector<std::string> ReadTexts(Napi::Value value) { return ReadEach(value, Text); }

int64_t ReadInteger(Napi::Value value) { return value.As<Napi::Number>().Int64Value(); }

PackagePlan ReadPackagePlan(Napi::Object given) {
  PackagePlan plan{Text(given["folder"]), ReadTexts(given["records"]), {}};
  plan.methods = ReadEach(given["methods"], [](Napi::Value item) -> decltype(plan.methods)::value_type {
    const auto each = item.As<Napi::Object>();
    return {Text(each["name"]),
            Text(each["library"]),
            Text(each["weights"]),
            ReadTexts(each["state"]),
            ReadEach(each["hostInputs"], ReadInteger),
            ReadInteger(each["weightBytes"])};
  });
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
  if (given.Get("quantize").IsString())
    options.quantize = Text(given["quantize"]) == "int4" ? WeightFormat::kInt4 : WeightFormat::kInt8;
  options.concurrency = given.Get("concurrency").As<Napi::Number>();
  return options;
}

Checksum ReadChecksum(Napi::Value value) {
  const auto given = value.As<Napi::Object>();
  return {Text(given["name"]), given.Get("crc").As<Napi::Number>().Uint32Value(), given.Get("compressed").ToBoolean()};
}

OutputPath ReadPath(Napi::Value value) {
  return ReadEach(value, [](Napi::Value key) { return key.IsNull() ? std::nullopt : std::optional(Text(key)); });
}

std::shared_ptr<StepState> ReadState(Napi::Value value) { return value.IsNull() ? nullptr : Unwrap<StepState>(value); }

StepCall ReadStepCall(Napi::Object given) {
  return {ReadState(given["state"]), given.Get("returnsStateOnError").ToBoolean()};
}

DecoderCall ReadDecoderCall(Napi::Object given) {
  DecoderCall call{given.Get("cache").As<Napi::Number>().Uint32Value(), nullptr, {}};
  if (!given.Get("sample").IsObject()) return call;
  const auto sample = given.Get("sample").As<Napi::Object>();
  call.sampler = Unwrap<Sampler>(sample["sampler"]);
  SampleRequest& request = call.request;
  request.count = std::max<int64_t>(sample.Get("count").As<Napi::Number>().Int64Value(), 1);
  bool lossless = true;
  if (const auto seed = sample.Get("seed"); seed.IsBigInt()) {
    request.seed = seed.As<Napi::BigInt>().Uint64Value(&lossless);
    request.stream = sample.Get("stream").As<Napi::Number>().Int64Value();
  }
  if (const auto count = sample.Get("logprobs"); count.IsNumber())
    request.logprobs = count.As<Napi::Number>().Int64Value();
  if (const auto allowed = sample.Get("allowed"); allowed.IsTypedArray()) {
    const auto words = allowed.As<Napi::Int32Array>();
    request.allowed.assign(words.Data(), words.Data() + words.ElementLength());
  }
  return call;
}

CallKind ReadCallKind(Napi::Object given) {
  const Napi::Value name = given["kind"];
  const std::string kind = name.IsUndefined() ? "plain" : Text(name);
  if (kind == "step") return ReadStepCall(given);
  if (kind == "profile") return ProfileCall{given.Get("describes").ToBoolean()};
  if (kind == "decoder") return ReadDecoderCall(given);
  return kind == "warmUp" ? CallKind(WarmUpCall()) : PlainCall();
}

CallOptions ReadCallOptions(Napi::Value value) {
  CallOptions options;
  if (value.IsUndefined()) return options;
  const auto given = value.As<Napi::Object>();
  options.kind = ReadCallKind(given);
  options.keep_on_device = given.Get("keepOnDevice").ToBoolean();
  if (const auto outputs = given.Get("outputs"); outputs.IsArray()) options.outputs = ReadEach(outputs, ReadPath);
  options.resident = ReadEach(given["resident"], ReadPath);
  bool lossless = true;
  if (const auto seed = given.Get("seed"); seed.IsBigInt())
    options.seed = seed.As<Napi::BigInt>().Uint64Value(&lossless);
  return options;
}

Napi::Value Load(Arguments arguments) {
  const auto given = arguments[2].As<Napi::Object>();
  Source source;
  source.checksums = ReadEach(given["checksums"], ReadChecksum);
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
  return PerformNow(arguments.Env(), nullptr, [&] { return model->Open(Text(arguments[1]), form); });
}

Napi::Value Attribute(Arguments arguments) {
  const auto model = Unwrap<Model>(arguments[0]);
  std::optional<StepCall> sequence;
  if (arguments[2].IsObject()) sequence = ReadStepCall(arguments[2].As<Napi::Object>());
  return PerformNow(arguments.Env(), &model->strand(), [&] { return model->Attribute(Text(arguments[1]), sequence); });
}

Napi::Value Optimization(Arguments arguments) {
  const auto method = Unwrap<HeldMethod>(arguments[0]);
  return PerformNow(arguments.Env(), &method->model->strand(),
                    [&] { return method->model->Optimization(method->callable); });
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
                   arguments[6].IsUndefined() ? nullptr : Unwrap<GroupStopFlags>(arguments[6])->flags};
  auto work = [method, input = std::move(input)] { return method->model->CallGroup(method->callable, input); };
  return environment.Perform(arguments[0], &method->model->strand(), std::move(work));
}

Napi::Value NewStopFlags(Arguments arguments) {
  return Wrap(arguments.Env(), std::make_shared<GroupStopFlags>(arguments[0].As<Napi::Number>().Uint32Value()));
}

Napi::Value Stop(Arguments arguments) {
  Unwrap<GroupStopFlags>(arguments[0])->flags->at(arguments[1].As<Napi::Number>().Uint32Value()) = true;
  return arguments.Env().Undefined();
}

Napi::Value LockstepReport(Arguments arguments) {
  const auto method = Unwrap<HeldMethod>(arguments[0]);
  return PerformNow(arguments.Env(), nullptr, [&] { return PackOnHost(method->history->tally.Report()); });
}

Napi::Value TakeTurn(Arguments arguments) {
  const auto model = Unwrap<Model>(arguments[1]);
  return Environment::Of(arguments.Env()).Perform(arguments[0], &model->strand(), [] { return PackOnHost({}); });
}

Napi::Value Close(Arguments arguments) {
  const auto model = Unwrap<Model>(arguments[1]);
  ReleaseHandle(arguments[1]);
  // In a serial strand, the close starts only when every accepted call has finished.
  model->strand().Serialize();
  return Environment::Of(arguments.Env()).Perform(arguments[0], &model->strand(), [model] { return model->Close(); });
}

Napi::Value DescribeObjectMethod(Arguments arguments) {
  const auto object = Unwrap<HeldObject>(arguments[0]);
  return PerformNow(arguments.Env(), nullptr, [&] { return object->DescribeMethod(Text(arguments[1])); });
}

Napi::Value CallObjectMethod(Arguments arguments) {
  const auto object = Unwrap<HeldObject>(arguments[0]);
  const Packet packet = Environment::Of(arguments.Env()).ReadPacket(arguments[2], arguments[3]);
  return PerformNow(arguments.Env(), nullptr, [&] { return object->Call(Text(arguments[1]), packet); });
}

}  // namespace

void ExportModelFunctions(Napi::Object exports) {
  Export<Load>(exports, "load");
  Export<OpenMethod>(exports, "openMethod");
  Export<Attribute>(exports, "attribute");
  Export<Optimization>(exports, "optimization");
  Export<Call>(exports, "call");
  Export<CallGroup>(exports, "callGroup");
  Export<NewStopFlags>(exports, "newStopFlags");
  Export<Stop>(exports, "stop");
  Export<LockstepReport>(exports, "lockstepReport");
  Export<TakeTurn>(exports, "takeTurn");
  Export<Close>(exports, "close");
  Export<DescribeObjectMethod>(exports, "describeObjectMethod");
  Export<CallObjectMethod>(exports, "callObjectMethod");
}

}  // namespace ltn
