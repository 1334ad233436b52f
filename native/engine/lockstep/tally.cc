#include "engine/lockstep/tally.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "engine/wire/describe.h"

namespace ltn {

void Tally::Reset(std::vector<Site> sites) {
  const std::lock_guard lock(mutex_);
  sites_ = std::move(sites);
  counts_.assign(sites_.size(), {});
  obstacle_.reset();
}

void Tally::Add(const std::vector<WayCounts>& counts) {
  const std::lock_guard lock(mutex_);
  if (counts.size() != counts_.size()) return;
  for (size_t site = 0; site < counts.size(); ++site)
    std::ranges::transform(counts_[site], counts[site], counts_[site].begin(), std::plus<>());
}

void Tally::AddSideBySide(int64_t requests) {
  const std::lock_guard lock(mutex_);
  side_by_side_ += requests;
}

void Tally::SetObstacle(std::string reason) {
  const std::lock_guard lock(mutex_);
  obstacle_ = std::move(reason);
}

c10::IValue Tally::Report() const {
  const std::lock_guard lock(mutex_);
  c10::impl::GenericList sites(c10::AnyType::get());
  for (size_t index = 0; index < sites_.size(); ++index) {
    const auto& [name, place, is_layer] = sites_[index];
    const std::vector<int64_t> counts(counts_[index].begin(), counts_[index].end());
    sites.push_back(Record({{"name", name}, {"place", place}, {"isLayer", is_layer}, {"counts", counts}}));
  }
  return Record({{"sites", sites}, {"sideBySide", side_by_side_}, {"obstacle", obstacle_}});
}

}  // namespace ltn
