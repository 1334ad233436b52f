// The threads of a team wait for one another after every operator. If one of them must share its core, each wait can
// last a slice of the scheduler's time, and a model runs several times slower than on one thread. So the default thread
// count gives way: Linux says how long each thread has stood in line for a core, and the team shrinks by the cores that
// it has not been getting. From time to time it tries them again.
#pragma once

#include <chrono>

namespace ltn {

// Surrounds one call on the CPU. It does nothing where the user has fixed the thread count.
class YieldingTeam {
 public:
  YieldingTeam();
  YieldingTeam(const YieldingTeam&) = delete;
  ~YieldingTeam();

 private:
  // 0 where it does nothing.
  int size_ = 0;
  std::chrono::steady_clock::time_point start_;
};

}  // namespace ltn
