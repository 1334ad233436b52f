#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "engine/program/program.h"
#include "engine/state/state_copy.h"

namespace ltn {

struct GraphState : State {
  explicit GraphState(StateCopy contents, std::vector<Location> slots = {})
      : contents(std::move(contents)), slots(std::move(slots)) {}

  void Swap(std::vector<c10::IValue>& values) override;

  // In the model's own state, `constants` is empty and the graphs' own are used.
  StateCopy contents;
  const std::vector<Location> slots;
};

// Saves the file's value of every location that a method writes, because each sequence starts from those values.
class FileState {
 public:
  explicit FileState(const ModuleTree& tree) : tree_(tree) {}

  // Call this before any method that makes these writes can run. Each sequence gets its own copy of `state`.
  void Update(const Writes& writes, const Locations& state);

  std::shared_ptr<const std::vector<StateSlot>> Slots() const;

  // This reads the model's own modules, so no call may be writing to them at the time.
  std::shared_ptr<State> SequenceState();

 private:
  const ModuleTree& tree_;
  mutable std::mutex mutex_;
  Writes writes_;
  std::map<Location, c10::IValue> start_;
  std::vector<Location> locations_;
  std::shared_ptr<const std::vector<StateSlot>> slots_ = std::make_shared<const std::vector<StateSlot>>();
  std::shared_ptr<GraphState> sequence_state_;
};

}  // namespace ltn
