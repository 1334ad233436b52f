// The requests that one walk of a graph serves. A group is one band, or is cut into several.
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
  // For a step of a sequence, its value in each of the program's slots. The walk leaves the new ones here.
  std::vector<c10::IValue> state;
  // Either may be null.
  SeededGenerators generators;
  const std::atomic<bool>* stop = nullptr;

  // A request that is still running when the walk ends has its result.
  Status status = kRunning;
  c10::IValue result;
};

// Ends a walk that these requests cannot finish together. Each may yet succeed in a smaller band.
struct BandTooLarge {};

class Band {
 public:
  Band(std::span<Member> members, int64_t max_value_bytes);

  const std::span<Member> members;
  const int64_t max_value_bytes;
  // By the site of each instruction.
  std::vector<WayCounts> counts;

  // Those that are still running.
  const Members& live() const { return live_; }
  // The same of some members. It is the very same pointer if none has left.
  Members Survivors(const Members& some) const;
  void Leave(uint32_t id, Member::Status status);
  // Lets go of those whose callers have given up.
  void DropStopped();

  // Called with the bytes of each new value, over all members, and where possible before it is made.
  void Account(int64_t bytes);
  int64_t largest_value() const { return largest_value_; }

 private:
  Members live_;
  std::vector<uint32_t> stoppable_;
  int64_t largest_value_ = 0;
};

}  // namespace ltn
