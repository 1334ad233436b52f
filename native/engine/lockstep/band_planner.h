// Cuts a group into bands, from what earlier groups of the same method were measured to cost.
//
// The threads of a CPU can work together on each operator of one band, or each walk a band of its own. The first is
// better while the requests are too few to fill the matrix kernel. The second has no waits between operators, and also
// shares out the work that one thread would do alone. Both are timed, for each size of group, and the faster is used.
#pragma once

#include <array>
#include <chrono>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "engine/base/torch.h"

namespace ltn {

// Positions of requests in their group.
using BandList = std::vector<std::vector<size_t>>;

struct BandPlan {
  // One after another, with all the threads.
  BandList in_turn;
  // A thread for each, the largest first, and at most `threads` at once.
  BandList side_by_side;
  int threads = 1;
  // The total size of its requests, and its entry among the timings if it is to be timed.
  int64_t size = 0;
  std::optional<int> size_class;
};

class BandPlanner {
 public:
  // No value of the graph takes more than this for all the bands of a group that run at once.
  static int64_t MaxValueBytes(c10::Device device);

  // A request's size is the bytes that it brings. This gives a first small band where nothing has been measured yet.
  std::vector<size_t> Pilot(c10::ArrayRef<int64_t> sizes, c10::Device device) const;
  // Plans the `waiting` requests. With one thread, no bands run side by side.
  BandPlan Plan(std::vector<size_t> waiting, c10::ArrayRef<int64_t> sizes, c10::Device device, int64_t weight_bytes,
                int threads);

  void Measured(int64_t size, int64_t largest_value);
  void Timed(const BandPlan& plan, std::chrono::duration<double> time);

 private:
  struct Timings {
    // Seconds for each byte of size: in turn, and side by side.
    std::array<std::optional<double>, 2> rates;
    int64_t groups = 0;
  };

  bool ChoosesSideBySide(const BandPlan& plan, bool is_large);

  mutable std::mutex mutex_;
  // The bytes of a band's largest value, for each byte of its requests.
  std::optional<double> growth_;
  std::map<int, Timings> timings_;
};

}  // namespace ltn
