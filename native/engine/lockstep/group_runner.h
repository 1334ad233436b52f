// What a method offers for running a group of requests, whatever its format.
#pragma once

#include "engine/lockstep/band.h"
#include "engine/lockstep/band_planner.h"
#include "engine/lockstep/tally.h"

namespace ltn {

// What a method remembers of its groups. It outlives the method, so that a batcher can still explain itself.
struct GroupHistory {
  Tally tally;
  BandPlanner planner;
};

// Serves the bands of one group.
class GroupRunner {
 public:
  virtual ~GroupRunner() = default;
  // Whether each tensor among the arguments needs a storage of its own.
  virtual bool ExposesArguments() const = 0;
  // Whether several threads may each run a band at once.
  virtual bool IsThreadSafe() const = 0;
  // Takes the members' arguments, and gives each member its result or its status. It writes nothing of the model's, so
  // if it throws, the requests can be run again.
  virtual void Run(Band& band) = 0;
  // Call it when no band is running. It stores what the requests put into the model's caches.
  virtual void Finish() = 0;
};

}  // namespace ltn
