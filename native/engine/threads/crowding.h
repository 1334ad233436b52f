// Shrinks the OpenMP team when other processes compete for the cores. A team's threads wait for each other after every
// operator, so if one shares its core, each wait can last a scheduler time slice, and a model runs several times slower
// than on one thread. Linux reports each thread's run-queue delay, and the team drops as many threads as the cores it
// has been missing. After a back-off period it tries the full size again.
#pragma once

#include <chrono>

namespace ltn {

// Wraps one call on the CPU. Does nothing if the user has fixed the thread count.
class AdaptiveTeam {
 public:
  AdaptiveTeam();
  AdaptiveTeam(const AdaptiveTeam&) = delete;
  ~AdaptiveTeam();

 private:
  // The team's size for this call, or 0 if the object does nothing.
  int size_ = 0;
  std::chrono::steady_clock::time_point start_;
};

}  // namespace ltn
