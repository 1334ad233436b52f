// Splits a group into bands, using measurements from earlier groups of the same method.
//
// On a CPU, bands run either in turn, with all threads working on each operator, or side by side, with one thread for
// each band. In turn is faster while there are too few requests to fill the matrix kernel. Side by side needs no
// barrier between operators, and also parallelizes single-threaded operators. The planner times both schedules for each
// size of group, and picks the faster.
#pragma once

#include <array>
#include <chrono>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "engine/base/torch.h"

namespace ltn {

// Each band lists the indices of its requests in the group.
using BandList = std::vector<std::vector<size_t>>;

struct BandPlan {
  // Bands that run one after another, each with all the threads.
  BandList in_turn;
  // Bands that run on one thread each, largest first, and at most `threads` at once.
  BandList side_by_side;
  int threads = 1;
  // The total size of the requests, and the key under which to record the plan's time, if the plan is to be timed.
  int64_t size = 0;
  std::optional<int> size_class;
};

class BandPlanner {
 public:
  // The limit on the size of any one value of the graph, summed over the bands of a group that run at once.
  static int64_t MaxValueBytes(c10::Device device);

  // Picks a small first band to measure memory use with, or no requests if a measurement exists or the device is not a
  // CPU. `sizes` holds the bytes of each request's arguments.
  std::vector<size_t> Pilot(c10::ArrayRef<int64_t> sizes, c10::Device device) const;
  // Plans the `waiting` requests. With one thread, no bands run side by side.
  BandPlan Plan(std::vector<size_t> waiting, c10::ArrayRef<int64_t> sizes, c10::Device device, int64_t weight_bytes,
                int threads);

  void Measured(int64_t size, int64_t largest_value);
  void Timed(const BandPlan& plan, std::chrono::duration<double> time);

 private:
  struct Timings {
    // Seconds per byte of requests. Entry 0 is for running in turn, and entry 1 for running side by side.
    std::array<std::optional<double>, 2> rates;
    int64_t groups = 0;
  };

  bool ChoosesSideBySide(const BandPlan& plan, bool is_large);

  mutable std::mutex mutex_;
  // The ratio of the size of a band's largest value to the size of the band's requests.
  std::optional<double> growth_;
  std::map<int, Timings> timings_;
};

}  // namespace ltn
