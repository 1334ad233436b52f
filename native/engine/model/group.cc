#include "engine/model/group.h"

#include <ATen/ThreadLocalState.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <chrono>
#include <memory>
#include <numeric>
#include <utility>
#include <vector>

#include "engine/base/warnings.h"
#include "engine/devices/devices.h"
#include "engine/model/group_transfers.h"
#include "engine/threads/crowding.h"
#include "engine/wire/describe.h"

namespace ltn {
namespace {

bool IsDeviceLost(const Failure& failure) { return std::string_view(failure.code) == code::kDeviceLost; }

}  // namespace

Group::Group(Program& program, Callable& method, const LoadOptions& options, const GroupInput& input)
    : program_(program), method_(method), options_(options), uses_(TensorUsesOf(method)) {
  TapeReader tape(input.packet);
  const size_t count = tape.Count();
  TapeReader::Require(!input.stops || input.stops->size() == count);
  requests_.resize(count);
  std::span attachments(input.packet.attachments);
  for (size_t index = 0; index < count; ++index) {
    Request& request = requests_[index];
    request.options = &input.options[tape.Size(std::ssize(input.options) - 1)];
    const size_t attached = tape.Size(attachments.size()), words = tape.Count();
    const auto* first = static_cast<const double*>(tape.Bytes(words * sizeof(double)));
    // A packet's first word belongs to the bridge and is never read here, so the preceding word fills that position.
    request.packet = {{first - 1, first + words}, {attachments.begin(), attachments.begin() + attached}};
    attachments = attachments.subspan(attached);
    if (input.stops) request.stop = StopFlag(input.stops, &(*input.stops)[index]);
    int64_t& size = sizes_.emplace_back((words + 1) * sizeof(double));
    for (const auto& attachment : request.packet.attachments) size += attachment->Bytes();
    request.kind = request.options->kind;
    if (auto* step = std::get_if<StepCall>(&request.kind)) {
      step->state = input.states.at(index);
      if (step->state) size += step->state->Bytes();
    }
  }
  if (count > 0 && AllAre<StepCall>()) slots_ = program.Slots();
  // A lone decoder step is quicker in LibTorch's interpreter.
  is_decoding_ = count > 1 && AllAre<DecoderCall>();
  if (is_decoding_) uses_ = DecoderTensorUses(method, std::get<DecoderCall>(requests_[0].kind).cache);
}

template <class Kind>
bool Group::AllAre() const {
  return std::ranges::all_of(requests_, [](const Request& each) { return std::holds_alternative<Kind>(each.kind); });
}

Packet Group::Run(const CallAlone& call_alone) {
  // Lockstep handles plain calls, sequence steps or decoder steps. Any other group runs one request at a time.
  if (slots_ || is_decoding_ || AllAre<PlainCall>()) {
    const c10::InferenceMode inference(!options_.grad);
    Lane lane(ThreadStream(options_.device));
    std::shared_ptr<State> sequence_state;
    const std::unique_ptr<GroupRunner> runner = lane.Run(code::kExecution, [&] {
      if (slots_) sequence_state = program_.SequenceState();
      return method_.BeginGroup(sequence_state ? *sequence_state : program_.OwnState());
    });
    // Opening a method adds slots. If that happened meanwhile, these requests' states would lack the new slots.
    if (runner && (!slots_ || slots_ == program_.Slots())) RunInLockstep(*runner);
  }
  for (Request& request : requests_) {
    if (request.outcome.index() != 0 || StopScope::IsSet() || (request.stop && *request.stop)) continue;
    const StopScope stoppable(request.stop ? request.stop : StopScope::Current());
    CallOptions options = *request.options;
    options.kind = request.kind;
    try {
      request.outcome = call_alone(request.packet, options);
    } catch (...) {
      request.outcome = CurrentFailure(code::kExecution);
      if (IsDeviceLost(std::get<Failure>(request.outcome))) throw;
    }
  }
  return JoinOutcomes();
}

void Group::RunInLockstep(GroupRunner& runner) {
  const c10::Device device = options_.device;
  BandPlanner& planner = method_.history()->planner;
  std::optional<AdaptiveTeam> team;
  if (options_.optimize && device.is_cpu()) team.emplace();
  if (is_decoding_) {
    // The generator has already limited the tokens of this step, and each further band would read the weights again.
    std::vector<size_t> all(requests_.size());
    std::iota(all.begin(), all.end(), 0);
    RunBand(runner, all);
    return runner.Finish();
  }
  const std::vector<size_t> pilot = planner.Pilot(sizes_, device);
  if (!pilot.empty()) RunBand(runner, pilot);

  std::vector<size_t> waiting(requests_.size() - pilot.size());
  std::iota(waiting.begin(), waiting.end(), pilot.size());
  const int threads = device.is_cpu() && runner.IsThreadSafe() ? at::get_num_threads() : 1;
  const BandPlan plan = planner.Plan(std::move(waiting), sizes_, device, program_.WeightBytes(), threads);
  const auto start = std::chrono::steady_clock::now();
  for (const std::vector<size_t>& band : plan.in_turn) RunBand(runner, band);
  if (!plan.side_by_side.empty()) RunSideBySide(runner, plan);
  planner.Timed(plan, std::chrono::steady_clock::now() - start);
  runner.Finish();
}

// Inside a parallel region, each operator stays on the thread that calls it.
void Group::RunSideBySide(GroupRunner& runner, const BandPlan& plan) {
  const at::ThreadLocalState settings;
  c10::WarningHandler* warnings = c10::WarningUtils::get_warning_handler();
  const StopFlag stop = StopScope::Current();
  std::atomic<size_t> next = 0;
  at::parallel_for(0, plan.threads, 1, [&](int64_t, int64_t) {
    const at::ThreadLocalStateGuard same_settings(settings);
    const c10::WarningUtils::WarningHandlerGuard same_warnings(warnings);
    const StopScope stoppable(stop);
    for (size_t band = next++; band < plan.side_by_side.size(); band = next++)
      RunBand(runner, plan.side_by_side[band], plan.threads);
  });
  for (const auto& band : plan.side_by_side) method_.history()->tally.AddSideBySide(std::ssize(band));
}

// If a band fails as a whole, each half is tried again. A request that fails in a band of its own is left to run alone.
void Group::RunBand(GroupRunner& runner, c10::ArrayRef<size_t> requests, int bands_at_once) {
  // A request that runs by itself may use as much memory as it would in a plain call.
  const bool is_bounded = requests.size() > 1 || bands_at_once > 1;
  const int64_t max_value_bytes = is_bounded ? BandPlanner::MaxValueBytes(options_.device) / bands_at_once : INT64_MAX;
  int64_t size = 0;
  for (const size_t request : requests) size += sizes_[request];
  try {
    Lane lane(ThreadStream(options_.device), options_.dtype);
    lane.Run(code::kExecution, [&] {
      std::vector<Member> members = Unpack(requests, lane, runner.ExposesArguments());
      Band band(members, max_value_bytes);
      if (is_decoding_) return RunDecoderSteps(runner, requests, band, lane);
      const auto measure = c10::make_scope_exit([&] {
        if (band.largest_value() > 0) method_.history()->planner.Measured(size, band.largest_value());
      });
      runner.Run(band);
      PackResults(requests, members, lane);
    });
  } catch (const Failure& failure) {
    if (IsDeviceLost(failure)) throw;
    for (const size_t request : requests) requests_[request].outcome = {};
    if (requests.size() == 1) return;
    RunBand(runner, requests.slice(0, requests.size() / 2), bands_at_once);
    RunBand(runner, requests.slice(requests.size() / 2), bands_at_once);
  }
}

std::vector<Member> Group::Unpack(c10::ArrayRef<size_t> requests, Lane& lane, bool separate_storages) {
  std::vector<Member> members(requests.size());
  std::vector<std::vector<HostTensor>> on_host(requests.size());
  for (size_t index = 0; index < requests.size(); ++index) {
    const Request& request = requests_[requests[index]];
    Member& member = members[index];
    member.arguments = UnpackArguments(request.packet, method_.Schema().arguments(), lane, uses_, &on_host[index]);
    if (slots_) member.state = ValuesForStep(*slots_, std::get<StepCall>(request.kind).state.get());
    if (request.options->seed) member.generators = GeneratorsFor(*request.options->seed);
    member.stop = request.stop.get();
  }
  UploadTogether(on_host, lane, separate_storages);
  return members;
}

// A step writes only its new columns, so one that is run again, in a smaller band or alone, gives the same result.
void Group::RunDecoderSteps(GroupRunner& runner, c10::ArrayRef<size_t> requests, Band& band, Lane& lane) {
  std::vector<DecoderStep> steps;
  for (size_t index = 0; index < requests.size(); ++index)
    steps.emplace_back(std::get<DecoderCall>(requests_[requests[index]].kind), band.members[index].arguments);
  band.writes_in_place = true;
  runner.Run(band);
  for (const uint32_t id : *band.live()) steps[id].TakeResult(std::move(band.members[id].result), lane);
  lane.Wait();
  for (const uint32_t id : *band.live()) requests_[requests[id]].outcome = steps[id].Finish(lane);
}

void Group::PackResults(c10::ArrayRef<size_t> requests, std::vector<Member>& members, Lane& lane) {
  std::vector<c10::IValue> states(members.size());
  std::vector<size_t> downloaded;
  for (size_t index = 0; index < members.size(); ++index) {
    if (members[index].status != Member::kRunning) continue;
    if (slots_) states[index] = StateAfterStep(std::move(members[index].state));
    const CallOptions& options = *requests_[requests[index]].options;
    if (!lane.device().is_cpu() && !options.keep_on_device && !options.outputs && options.resident.empty())
      downloaded.push_back(index);
  }
  const std::vector<bool> moved =
      DownloadTogether(c10::fmap(downloaded, [&](size_t index) { return &members[index].result; }), lane);
  std::vector<bool> is_on_host(members.size());
  for (size_t at = 0; at < downloaded.size(); ++at) is_on_host[downloaded[at]] = moved[at];
  lane.Wait();
  Lane host(ThreadStream(c10::kCPU), options_.dtype);
  for (size_t index = 0; index < members.size(); ++index) {
    if (members[index].status != Member::kRunning) continue;
    Request& request = requests_[requests[index]];
    Lane& from = is_on_host[index] ? host : lane;
    c10::IValue& result = members[index].result;
    request.outcome =
        slots_ ? PackStep(std::move(result), std::move(states[index]), from, *request.options, request.packet)
               : Pack(std::move(result), from, *request.options);
  }
}

Packet Group::JoinOutcomes() {
  c10::impl::GenericList failures(c10::AnyType::get());
  for (size_t index = 0; index < requests_.size(); ++index) {
    const auto* failure = std::get_if<Failure>(&requests_[index].outcome);
    if (failure == nullptr) continue;
    failures.push_back(Record({{"index", static_cast<int64_t>(index)},
                               {"code", failure->code},
                               {"message", failure->what()},
                               {"scriptTrace", failure->script_trace}}));
  }
  Packet joined = OpenList(requests_.size() + 1);
  const Packet nothing = PackOnHost({});
  for (const Request& request : requests_) {
    const Packet* packet = std::get_if<Packet>(&request.outcome);
    AppendPart(joined, packet != nullptr ? *packet : nothing);
  }
  AppendPart(joined, PackOnHost(failures));
  return joined;
}

}  // namespace ltn
