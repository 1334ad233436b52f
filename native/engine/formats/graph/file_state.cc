#include "engine/formats/graph/file_state.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

namespace ltn {
namespace {

void ReplaceByCopies(std::map<Location, c10::IValue>& values, const std::vector<Location>& locations) {
  auto copies = CopyValues(c10::fmap(locations, [&](const Location& each) { return values.at(each); }));
  for (size_t index = 0; index < locations.size(); ++index) values[locations[index]] = std::move(copies[index]);
}

}  // namespace

void GraphState::Swap(std::vector<c10::IValue>& values) {
  for (size_t index = 0; index < values.size(); ++index) contents.Swap(slots.at(index), values[index]);
}

void FileState::Update(const Writes& writes, const Locations& state) {
  const std::lock_guard lock(mutex_);
  const size_t known = locations_.size();
  std::ranges::copy_if(state, std::back_inserter(locations_),
                       [&](const Location& each) { return std::ranges::count(locations_, each) == 0; });
  if (writes == writes_ && locations_.size() == known) return;

  for (const Locations* written : {&writes.assigned, &writes.changed_in_place}) {
    for (const Location& each : *written) {
      if (!start_.contains(each)) start_[each] = each.module ? each.module->getAttr(each.attribute) : each.constant;
    }
  }
  std::vector<Location> newly_changed;
  std::ranges::set_difference(writes.changed_in_place, writes_.changed_in_place, std::back_inserter(newly_changed),
                              std::less<>());
  ReplaceByCopies(start_, newly_changed);
  writes_ = writes;

  slots_ = std::make_shared<const std::vector<StateSlot>>(c10::fmap(locations_, [&](const Location& each) {
    return StateSlot{tree_.NameOf(each), writes.changed_in_place.contains(each), start_.at(each)};
  }));
  sequence_state_.reset();
}

std::shared_ptr<const std::vector<StateSlot>> FileState::Slots() const {
  const std::lock_guard lock(mutex_);
  return slots_;
}

std::shared_ptr<State> FileState::SequenceState() {
  const std::lock_guard lock(mutex_);
  if (sequence_state_) return sequence_state_;
  auto state = std::make_shared<GraphState>(CopyState(tree_.root(), {}), locations_);
  auto values = start_;
  ReplaceByCopies(values, {writes_.changed_in_place.begin(), writes_.changed_in_place.end()});
  for (auto& [location, value] : values) state->contents.Swap(location, value);
  return sequence_state_ = state;
}

}  // namespace ltn
