// A group is several requests to one method. They arrive in one packet, and their results go back in one.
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

// JavaScript holds this while a group runs, to stop single requests. Destroying it stops them all, which is what
// happens when the JavaScript thread ends.
struct GroupStopFlags : Resource {
  explicit GroupStopFlags(size_t count) : flags(std::make_shared<std::vector<std::atomic<bool>>>(count)) {}
  ~GroupStopFlags() override { std::ranges::fill(*flags, true); }

  const std::shared_ptr<std::vector<std::atomic<bool>>> flags;
};

struct GroupInput {
  // The number of requests, and for each: the index of its options, its counts of attachments and words, and its words.
  Packet packet;
  std::vector<CallOptions> options;
  // `states` and `stops` each have an entry for every request, or are empty.
  std::vector<std::shared_ptr<StepState>> states;
  std::shared_ptr<std::vector<std::atomic<bool>>> stops;
};

class Group {
 public:
  using CallAlone = std::function<Packet(const Packet& arguments, const CallOptions& options)>;

  Group(Program& program, Callable& method, const LoadOptions& options, const GroupInput& input);

  // Gives every request the outcome that it would get alone. A request that lockstep cannot answer runs alone. So does
  // a request that raised in lockstep, so that its error is that of a plain call. Throws only if the device is lost.
  //
  // The packet is a list: an entry for each request, followed by a list of the failures.
  Packet Run(const CallAlone& call_alone);

 private:
  struct Request {
    Packet packet;
    // Neighbouring requests may share one CallOptions, so `kind` is a copy that holds this request's own state.
    const CallOptions* options;
    CallKind kind;
    StopFlag stop;
    // std::monostate until the request has run, and for good if the request was stopped.
    std::variant<std::monostate, Packet, Failure> outcome;
  };

  template <class Kind>
  bool AllAre() const;
  void RunInLockstep(GroupRunner& runner);
  void RunSideBySide(GroupRunner& runner, const BandPlan& plan);
  void RunBand(GroupRunner& runner, c10::ArrayRef<size_t> requests, int bands_at_once = 1);
  std::vector<Member> Unpack(c10::ArrayRef<size_t> requests, Lane& lane, bool separate_storages);
  void RunDecoderSteps(GroupRunner& runner, c10::ArrayRef<size_t> requests, Band& band, Lane& lane);
  void PackResults(c10::ArrayRef<size_t> requests, std::vector<Member>& members, Lane& lane);
  Packet JoinOutcomes();

  Program& program_;
  Callable& method_;
  const LoadOptions& options_;
  std::vector<TensorUse> uses_;
  bool is_decoding_ = false;
  // Null unless the requests are steps of sequences.
  std::shared_ptr<const std::vector<StateSlot>> slots_;
  std::vector<Request> requests_;
  // The size in bytes of each request's arguments and state.
  std::vector<int64_t> sizes_;
};

}  // namespace ltn
