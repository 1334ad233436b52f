// The interface through which a method of any format runs a group of requests.
#pragma once

#include "engine/lockstep/band.h"
#include "engine/lockstep/band_planner.h"
#include "engine/lockstep/tally.h"

namespace ltn {

// Statistics about a method's past groups. They outlive the method, so that `explain()` works after disposal.
struct GroupHistory {
  Tally tally;
  BandPlanner planner;
};

// Runs the bands of one group.
class GroupRunner {
 public:
  virtual ~GroupRunner() = default;
  // Whether each tensor argument needs its own storage, because the method can observe storages.
  virtual bool ExposesArguments() const = 0;
  // Whether several threads may each run a band at once.
  virtual bool IsThreadSafe() const = 0;
  // Consumes the members' arguments, and sets each member's result or status. Run never writes the model's state, so
  // the requests can be run again if it throws.
  virtual void Run(Band& band) = 0;
  // Stores the cache entries that the requests computed into the model. No band may be running.
  virtual void Finish() = 0;
};

}  // namespace ltn
