// Watching a call from inside, for batching's checks. docs/internals/batching.md says what is concluded from it.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "engine/base/torch.h"

namespace ltn {

// The form of WatchOptions in lib/bridge/addon.ts.
struct WatchOptions {
  enum Mode {
    // Runs as usual, but fails on entering one of the `unwatched` blocks.
    kGuard,
    // Returns samples of every operator's results.
    kSamples,
    // Returns the floats that go into each comparison and each choice of the largest or smallest.
    kDecisions,
  };

  Mode mode = kGuard;
  // For each argument, which of its tensors, counted depth first, hold the requests' own data.
  std::vector<std::vector<int64_t>> merged;
  // A sequence's state, which counts as one more argument.
  c10::IValue state;
  // Some of that data is text or numbers in lists.
  bool plain_items = false;
  // The blocks are numbered within one compilation of the method, which this names.
  int64_t compilation = 0;
  std::vector<int64_t> unwatched;
};

// An operator whose results can reach the method's.
struct WatchSite {
  enum Role { kComputes, kCompares, kPicksLargest, kPicksSmallest, kReadsList, kReturnsAll, kReturnsAny };

  // Its name and its line in the model.
  std::string description;
  Role role = kComputes;
  // How many of the values that are reported are inputs. The rest are its outputs.
  size_t inputs = 0;
};

struct WatchPoints {
  int64_t compilation = 0;
  std::vector<WatchSite> sites;
  // For each branch or loop body, whether seeing it run once is enough to trust it.
  std::vector<bool> blocks;
};

// Collects what one call reports. The graph gets its address as a number, since a call may change threads at a `wait`.
class Recorder {
 public:
  Recorder(const WatchPoints& points, const WatchOptions& options, c10::ArrayRef<c10::IValue> arguments);

  c10::IValue Address() { return reinterpret_cast<int64_t>(this); }
  // Whether the guard has stopped the call.
  bool tripped() const { return tripped_; }
  // The form of Recording in lib/bridge/descriptions.ts.
  c10::IValue Finish() const;

  // The operators `libtorch_node::watch` and `libtorch_node::enter`.
  static void RunWatch(torch::jit::Stack& stack);
  static void RunEnter(torch::jit::Stack& stack);

 private:
  struct Seen {
    // Over all the times that it ran.
    int64_t elements = 0;
    int64_t runs = 0;
    bool from_requests = false;
    // A hash of the shapes that were sampled.
    uint32_t shapes = 0;
    std::vector<double> samples;
    std::vector<c10::IValue> decisions;
  };

  void Mark(const at::Tensor& tensor);
  bool IsMarked(const c10::IValue& value) const;
  void Record(size_t site, c10::ArrayRef<c10::IValue> inputs, c10::ArrayRef<c10::IValue> outputs);

  const WatchPoints& points_;
  const WatchOptions& options_;
  std::vector<Seen> seen_;
  std::vector<bool> entered_;
  // The memory that holds something computed from the requests' data. The weak pointers keep addresses from reuse.
  std::unordered_map<const void*, c10::WeakIValue> marked_;
  bool tripped_ = false;
};

}  // namespace ltn
