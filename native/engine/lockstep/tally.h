// Counts how each of a method's operators has run in groups, for `explain()`.
#pragma once

#include <array>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "engine/base/torch.h"

namespace ltn {

// In the order of WAYS in lib/batching/explain.ts.
enum class Way {
  kShared,
  // The remaining values are reasons for running apart.
  kAlone,
  kNoRule,
  kUnlikeShapes,
  kTooLargeToCopy,
  kRandom,
  kReadsMemoryLayout,
  kNeighbourRaised,
  kCount,
};

// For one operator of the graph, the number of requests for which it ran in each way.
using WayCounts = std::array<int64_t, static_cast<size_t>(Way::kCount)>;

class Tally {
 public:
  struct Site {
    std::string name;
    // The file and line in the model's source.
    std::string place;
    bool is_layer;
  };

  // Clears the counts, for a newly compiled graph.
  void Reset(std::vector<Site> sites);
  // Ignores counts of another length, which belong to a graph that has been replaced.
  void Add(const std::vector<WayCounts>& counts);
  void AddSideBySide(int64_t requests);
  // Why the method cannot run in lockstep, as a phrase that follows the word "it".
  void SetObstacle(std::string reason);

  // Returns a LockstepReport, as declared in lib/bridge/descriptions.ts.
  c10::IValue Report() const;

 private:
  mutable std::mutex mutex_;
  std::vector<Site> sites_;
  std::vector<WayCounts> counts_;
  int64_t side_by_side_ = 0;
  std::optional<std::string> obstacle_;
};

}  // namespace ltn
