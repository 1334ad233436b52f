#include "engine/model/model.h"

#include <c10/core/DeviceGuard.h>

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "engine/base/host_allocator.h"
#include "engine/devices/devices.h"
#include "engine/devices/seed.h"
#include "engine/threads/crowding.h"
#include "engine/wire/describe.h"
#include "engine/wire/unpack.h"

namespace ltn {
namespace {

// Returns StateUse[] of lib/bridge/descriptions.ts.
c10::IValue DescribeStateUses(const Program& program) {
  c10::impl::GenericList uses(c10::AnyType::get());
  for (const auto& [method, use] : program.StateUses()) {
    uses.push_back(Record(
        {{"method", method}, {"writes", std::vector(use.writes.begin(), use.writes.end())}, {"reads", use.reads}}));
  }
  return uses;
}

Packet RunOnState(State& state, Callable& method, const Packet& arguments, const PackOptions& options, Lane& lane) {
  auto values = UnpackArguments(arguments, method.Schema().arguments(), lane,
                                arguments.attachments.empty() ? std::vector<TensorUse>() : TensorUsesOf(method));
  return Pack(method.Run(state, std::move(values)), lane, options);
}

}  // namespace

Model::Model(const LoadOptions& options)
    : options_(options), strand_(std::make_shared<Strand>(options.device, options.concurrency)) {
  AllowThreads(options.device, options.concurrency);
}

Model::~Model() { FreeProgram(); }

void Model::FreeProgram() {
  if (!program_) return;
  --live.models;
  if (device().is_cpu()) return program_.reset();
  const DeviceUse use;
  // A compiled package's destructors throw when they cannot free memory, so the program is leaked on a failed device.
  if (HasFailed(device())) return static_cast<void>(program_.release());
  const c10::DeviceGuard on_device(device());
  program_.reset();
}

Program& Model::program() {
  if (!program_) throw Failure(code::kDisposed, "This model was disposed.");
  return *program_;
}

template <class Work>
auto Model::OnLane(const char* default_code, bool casts, Work&& work) {
  Lane lane(ThreadStream(device()), casts ? options_.dtype : std::nullopt);
  return lane.Run(default_code, [&] { return work(lane); });
}

Packet Model::Load(const FormatPlan& plan, Source source, const LoadOptions& options) {
  auto model = std::make_shared<Model>(options);
  Lane lane(TransferStream(options.device));
  return lane.Run(code::kModelFile, [&] {
    const at::NoGradGuard no_grad;
    model->program_ = LoadAnyProgram(plan, std::move(source), options);
    ++live.models;
    lane.Wait();
    model->weight_bytes_ = model->program_->WeightBytes();
    if (model->program_->WritesItself()) model->strand_->Serialize();
    auto description = model->program_->Describe().toGenericDict();
    description.insert("stateUses", DescribeStateUses(*model->program_));
    return PackHandle(model, description);
  });
}

Packet Model::Open(const std::string& path, MethodForm form) {
  const at::NoGradGuard no_grad;
  Callable& method = *OnLane(code::kArgument, false, [&](Lane&) { return &program().Open(path, form); });
  // Attributes are written without a lock, so even a model that writes only caches must run one call at a time.
  if (program().WritesItself()) strand_->Serialize();
  return PackHandle(std::make_shared<HeldMethod>(shared_from_this(), method),
                    Record({{"signature", DescribeSignature(method.Schema())},
                            {"widenable", method.Widenable()},
                            {"outline", method.Outline()},
                            {"dtypeParameters", method.DTypeParameters()},
                            {"stateUses", DescribeStateUses(program())}}));
}

Packet Model::Call(Callable& method, const Packet& arguments, const CallOptions& options) {
  // Leaving inference mode is what switches gradients on.
  const c10::InferenceMode inference(!options_.grad);
  return OnLane(code::kExecution, true, [&](Lane& lane) {
    // LibTorch's sums depend on the number of threads. A model without `optimize` must match Python exactly, so only an
    // optimised one gives up threads when the cores are crowded.
    std::optional<AdaptiveTeam> team;
    if (options_.optimize && device().is_cpu()) team.emplace();
    std::optional<SeedGuard> seeded;
    if (options.seed) seeded.emplace(GeneratorsFor(*options.seed));
    return std::visit([&](const auto& kind) { return Run(kind, method, arguments, options, lane); }, options.kind);
  });
}

Packet Model::CallGroup(Callable& method, const GroupInput& input) {
  return Group(program(), method, options_, input).Run([&](const Packet& arguments, const CallOptions& options) {
    return Call(method, arguments, options);
  });
}

Packet Model::Run(PlainCall, Callable& method, const Packet& arguments, const PackOptions& options, Lane& lane) {
  return RunOnState(program().OwnState(), method, arguments, options, lane);
}

Packet Model::Run(WarmUpCall, Callable& method, const Packet& arguments, const PackOptions& options, Lane& lane) {
  const std::unique_ptr<State> scratch = program().NewState();
  return RunOnState(*scratch, method, arguments, options, lane);
}

Packet Model::Run(ProfileCall call, Callable& method, const Packet& arguments, const PackOptions&, Lane& lane) {
  auto values = UnpackArguments(arguments, method.Schema().arguments(), lane, TensorUsesOf(method));
  return Pack(method.Profile(*program().NewState(), std::move(values), call.describes), lane);
}

Packet Model::Run(const DecoderCall& call, Callable& method, const Packet& arguments, const PackOptions&, Lane& lane) {
  State& state = program().OwnState();
  if (options_.grad) throw Failure(code::kArgument, "A cache cannot be written in place. Load the model without grad.");
  auto values = UnpackArguments(arguments, method.Schema().arguments(), lane, DecoderTensorUses(method, call.cache));
  DecoderStep step(call, values);
  step.TakeResult(method.RunInPlace(state, std::move(values)), lane);
  lane.Wait();
  return step.Finish(lane);
}

Packet Model::Run(const StepCall& call, Callable& method, const Packet& arguments, const PackOptions& options,
                  Lane& lane) {
  Program& open_program = program();
  auto values = UnpackArguments(arguments, method.Schema().arguments(), lane, TensorUsesOf(method));
  Step step(open_program, call.state.get());
  c10::IValue result;
  try {
    result = method.Run(step.state(), std::move(values));
  } catch (const std::exception&) {
    if (!call.returns_state_on_error) throw;
  }
  return PackStep(std::move(result), step.Finish(), lane, options, arguments);
}

Packet Model::Attribute(const std::string& path, const std::optional<StepCall>& sequence) {
  const at::NoGradGuard no_grad;
  return OnLane(code::kArgument, false, [&](Lane& lane) {
    std::optional<Step> step;
    if (sequence) step.emplace(program(), sequence->state.get());
    return Pack(program().Attribute(step ? step->state() : program().OwnState(), path), lane);
  });
}

Packet Model::Optimization(Callable& method) {
  return OnLane(code::kExecution, false, [&](Lane& lane) {
    program();  // Throws if the model is closed, in which case `method` dangles.
    return Pack(method.Optimization(), lane);
  });
}

Packet Model::Close() {
  FreeProgram();
  ReleaseHostCache();
  return PackOnHost({});
}

}  // namespace ltn
