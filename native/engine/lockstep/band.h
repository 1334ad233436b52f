// A band is the set of requests that one walk of a graph serves. A group of requests runs as one or more bands.
#pragma once

#include <atomic>
#include <span>
#include <vector>

#include "engine/devices/seed.h"
#include "engine/lockstep/tally.h"
#include "engine/lockstep/values/group_value.h"

namespace ltn {

struct Member {
  enum Status { kRunning, kRaised, kStopped };

  std::vector<c10::IValue> arguments;
  // For a step of a sequence, the sequence's value for each of the program's state slots. The walk stores the new
  // values here.
  std::vector<c10::IValue> state;
  // The request's random generators and its stop flag. Either may be null.
  SeededGenerators generators;
  const std::atomic<bool>* stop = nullptr;

  // A request whose status is still kRunning when the walk ends has succeeded, and `result` is set.
  Status status = kRunning;
  c10::IValue result;
};

// Thrown when a band exceeds the memory limit. Its requests may still succeed in smaller bands.
struct BandTooLarge {};

class Band {
 public:
  Band(std::span<Member> members, int64_t max_value_bytes);

  const std::span<Member> members;
  const int64_t max_value_bytes;
  // The callers will read what the method writes into its arguments, so it must not run on copies of them.
  bool writes_in_place = false;
  // Indexed by Instruction::site.
  std::vector<WayCounts> counts;

  // The members that are still running.
  const Members& live() const { return live_; }
  // The members of `some` that are still running. Returns the same pointer if none has left.
  Members Survivors(const Members& some) const;
  void Leave(uint32_t id, Member::Status status);
  // Removes the members whose callers have asked them to stop.
  void DropStopped();

  // Records the size of a new value, summed over all members, and throws BandTooLarge if the size exceeds the limit.
  // Call it before allocating the value where possible.
  void Account(int64_t bytes);
  int64_t largest_value() const { return largest_value_; }

 private:
  Members live_;
  std::vector<uint32_t> stoppable_;
  int64_t largest_value_ = 0;
};

}  // namespace ltn
