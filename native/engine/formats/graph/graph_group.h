#pragma once

#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "engine/formats/graph/file_state.h"
#include "engine/formats/replay/replayer.h"
#include "engine/lockstep/code.h"
#include "engine/lockstep/group_runner.h"
#include "engine/lockstep/walk.h"

namespace ltn {

// Runs the bands of one group through a method's graph in lockstep, and reads and writes the model's state for them.
class GraphGroup : public GroupRunner {
 public:
  // `constants` are the graph's last inputs. If `state` has slots, each member supplies its own values for them.
  // `replayer` may be null.
  GraphGroup(std::shared_ptr<const GroupCode> code, const std::vector<Location>& constants, GraphState& state,
             Replayer* replayer, Tally& tally);

  bool ExposesArguments() const override { return code_->exposes_arguments; }
  bool IsThreadSafe() const override { return code_->is_thread_safe; }
  void Run(Band& band) override;
  void Finish() override;

 private:
  void RunByWalk(Band& band);
  bool RunByReplay(Band& band);
  Attributes::key_type AttributeAt(const Location& location) const;

  const std::shared_ptr<const GroupCode> code_;
  const std::vector<Location>& constants_;
  GraphState& state_;
  Replayer* const replayer_;
  Tally& tally_;
  std::mutex mutex_;
  // The attributes other than slots that the graph assigned, and the last request's values, which Finish stores.
  std::vector<Attributes::key_type> caches_;
  std::vector<c10::IValue> cached_values_;
};

}  // namespace ltn
