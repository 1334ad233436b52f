// Several requests to one method, which come from JavaScript in one packet and go back in one.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <variant>
#include <vector>

#include "engine/model/call_options.h"
#include "engine/program/program.h"
#include "engine/threads/stop.h"

namespace ltn {

// JavaScript holds this while a group runs, to stop single requests of it. It stops them all when it is freed, as it is
// when its thread ends.
struct StopSwitches : Resource {
  explicit StopSwitches(size_t count) : flags(std::make_shared<std::vector<std::atomic<bool>>>(count)) {}
  ~StopSwitches() override { std::ranges::fill(*flags, true); }

  const std::shared_ptr<std::vector<std::atomic<bool>>> flags;
};

struct GroupInput {
  // For each request: the index of its options, its counts of attachments and of words, and those words.
  Packet packet;
  std::vector<CallOptions> options;
  // Each of these has an entry for every request, or none.
  std::vector<std::shared_ptr<StepState>> states;
  std::shared_ptr<std::vector<std::atomic<bool>>> stops;
};

class Group {
 public:
  using CallAlone = std::function<Packet(const Packet& arguments, const CallOptions& options)>;

  Group(Program& program, Callable& method, const LoadOptions& options, const GroupInput& input);

  // Gives every request what it would get alone. Those that lockstep cannot answer do run alone, and that includes a
  // request that raised, so that its error is the very same. It throws only if the device is lost.
  //
  // The packet is a list with an entry for each request, and then a list of the failures among them.
  Packet Run(const CallAlone& call_alone);

 private:
  struct Request {
    Packet packet;
    const CallOptions* options;
    std::shared_ptr<StepState> state;
    StopFlag stop;
    // Unset while it has yet to run. A request that was stopped stays so.
    std::variant<std::monostate, Packet, Failure> outcome;
  };

  void RunInLockstep(GroupRunner& runner);
  void RunSideBySide(GroupRunner& runner, const BandPlan& plan);
  void RunBand(GroupRunner& runner, c10::ArrayRef<size_t> requests, int bands_at_once = 1);
  std::vector<Member> Unpack(c10::ArrayRef<size_t> requests, Lane& lane, bool apart);
  void PackResults(c10::ArrayRef<size_t> requests, std::vector<Member>& members, Lane& lane);
  Packet JoinOutcomes();

  Program& program_;
  Callable& method_;
  const LoadOptions& options_;
  const std::vector<TensorUse> uses_;
  // Null unless the requests are steps of sequences.
  std::shared_ptr<const std::vector<StateSlot>> slots_;
  std::vector<Request> requests_;
  // The bytes that each request brings.
  std::vector<int64_t> sizes_;
};

}  // namespace ltn
