#include "engine/lockstep/band.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "engine/threads/stop.h"

namespace ltn {

Band::Band(std::span<Member> members, int64_t max_value_bytes) : members(members), max_value_bytes(max_value_bytes) {
  std::vector<uint32_t> ids(members.size());
  std::iota(ids.begin(), ids.end(), 0);
  std::ranges::copy_if(ids, std::back_inserter(stoppable_), [&](uint32_t id) { return members[id].stop != nullptr; });
  live_ = MakeMembers(std::move(ids));
}

Members Band::Survivors(const Members& some) const {
  const auto has_left = [&](uint32_t id) { return members[id].status != Member::kRunning; };
  if (live_->size() == members.size() || std::ranges::none_of(*some, has_left)) return some;
  std::vector<uint32_t> ids = *some;
  std::erase_if(ids, has_left);
  return ids.size() == live_->size() && ids == *live_ ? live_ : MakeMembers(std::move(ids));
}

void Band::Leave(uint32_t id, Member::Status status) {
  if (members[id].status != Member::kRunning) return;
  members[id].status = status;
  std::vector<uint32_t> ids = *live_;
  std::erase(ids, id);
  live_ = MakeMembers(std::move(ids));
}

void Band::DropStopped() {
  if (StopScope::IsSet()) {
    for (uint32_t id = 0; id < members.size(); ++id) Leave(id, Member::kStopped);
  }
  for (const uint32_t id : stoppable_) {
    if (members[id].stop->load(std::memory_order_relaxed)) Leave(id, Member::kStopped);
  }
}

void Band::Account(int64_t bytes) {
  largest_value_ = std::max(largest_value_, bytes);
  if (bytes > max_value_bytes) throw BandTooLarge();
}

}  // namespace ltn
