#include "engine/lockstep/band_planner.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

namespace ltn {
namespace {

constexpr int64_t kMiB = 1 << 20;
constexpr size_t kPilotRequests = 4;
// A request larger than this multiple of one thread's share would leave the other threads idle, so it runs in turn.
constexpr double kMaxShareOfThread = 1.25;
constexpr double kMaxStretch = 1.25;
// For a group that takes less time than this, waking the other threads costs more than it saves.
constexpr double kLeastSecondsToSplit = 250e-6;
// The slower schedule is timed again once in this many groups, because the machine's load changes.
constexpr int64_t kGroupsBetweenRetimings = 32;

// The target size of a band's largest value: enough to fill the matrix kernel, without overflowing the CPU's caches. A
// model with larger weights needs more rows to amortize reading the weights.
int64_t TargetValueBytes(c10::Device device, int64_t weight_bytes) {
  if (!device.is_cpu()) return BandPlanner::MaxValueBytes(device) / 2;
  return std::clamp(weight_bytes / 48, 2 * kMiB, BandPlanner::MaxValueBytes(device) / 4);
}

// Splits `requests` into consecutive bands. `capacity` maps the total size of the remaining requests to the size of the
// next band.
template <class Capacity>
BandList Cut(std::span<const size_t> requests, c10::ArrayRef<int64_t> sizes, const Capacity& capacity) {
  double left = 0;
  for (const size_t request : requests) left += sizes[request];
  BandList bands;
  double free = 0;
  for (const size_t request : requests) {
    // A request joins a band if at least half of it fits.
    if (bands.empty() || sizes[request] > 2 * free) {
      bands.emplace_back();
      free = capacity(left);
      // Absorb a small remainder, which would be inefficient as a band of its own.
      if (left < kMaxStretch * free) free = left;
    }
    bands.back().push_back(request);
    free -= sizes[request];
    left -= sizes[request];
  }
  return bands;
}

}  // namespace

int64_t BandPlanner::MaxValueBytes(c10::Device device) { return (device.is_cpu() ? 256 : 1024) * kMiB; }

std::vector<size_t> BandPlanner::Pilot(c10::ArrayRef<int64_t> sizes, c10::Device device) const {
  const std::lock_guard lock(mutex_);
  if (growth_ || !device.is_cpu()) return {};
  std::vector<size_t> first(sizes.size() < 2 * kPilotRequests ? sizes.size() : kPilotRequests);
  std::iota(first.begin(), first.end(), 0);
  return first;
}

BandPlan BandPlanner::Plan(std::vector<size_t> waiting, c10::ArrayRef<int64_t> sizes, c10::Device device,
                           int64_t weight_bytes, int threads) {
  // Sorting by size also puts requests of the same shape next to each other.
  std::ranges::stable_sort(waiting, std::greater<>(), [&](size_t request) { return sizes[request]; });
  BandPlan plan;
  for (const size_t request : waiting) plan.size += sizes[request];
  const std::lock_guard lock(mutex_);
  const double growth = std::max(growth_.value_or(0), 1.0);
  const double target_size = TargetValueBytes(device, weight_bytes) / growth;

  size_t oversized = 0;
  double rest = plan.size;
  while (oversized < waiting.size() && sizes[waiting[oversized]] > kMaxShareOfThread * rest / threads)
    rest -= sizes[waiting[oversized++]];
  if (threads > 1 && 2 * rest >= plan.size && oversized < waiting.size()) {
    // Bands that run at once share the memory limit. The factor of 2 allows for `growth` being underestimated.
    const double largest = std::max<double>(sizes[waiting[oversized]], target_size) * growth;
    plan.threads = std::clamp<double>(MaxValueBytes(device) / (2 * largest), 1, threads);
  }
  if (plan.threads > 1) plan.size_class = std::bit_width(static_cast<uint64_t>(plan.size));
  if (!plan.size_class || !ChoosesSideBySide(plan, rest >= plan.threads * target_size)) oversized = waiting.size();

  const std::span requests(waiting);
  plan.in_turn = Cut(requests.first(oversized), sizes, [&](double) { return target_size; });
  // The bands get smaller towards the end, so that the threads finish together.
  const double least = std::min(rest / plan.threads, target_size / 3);
  plan.side_by_side = Cut(requests.subspan(oversized), sizes, [&](double left) {
    return std::clamp(left / (2 * plan.threads), least, std::max(least, target_size));
  });
  return plan;
}

bool BandPlanner::ChoosesSideBySide(const BandPlan& plan, bool is_large) {
  Timings& timings = timings_[*plan.size_class];
  const auto& [in_turn, side_by_side] = timings.rates;
  if (in_turn && *in_turn * plan.size < kLeastSecondsToSplit) return false;
  const int64_t group = timings.groups++;
  // The first groups of each size include warm-up, so each schedule runs twice before the two are compared.
  if (group < 4 || !in_turn || !side_by_side) return is_large == (group % 2 == 0);
  return (*side_by_side < *in_turn) != (group % kGroupsBetweenRetimings == 0);
}

void BandPlanner::Measured(int64_t size, int64_t largest_value) {
  const std::lock_guard lock(mutex_);
  const double growth = 1.0 * largest_value / size;
  growth_ = std::max(growth, std::midpoint(growth, growth_.value_or(growth)));
}

void BandPlanner::Timed(const BandPlan& plan, std::chrono::duration<double> time) {
  if (!plan.size_class) return;
  const std::lock_guard lock(mutex_);
  std::optional<double>& rate = timings_[*plan.size_class].rates[!plan.side_by_side.empty()];
  const double measured = time.count() / plan.size;
  // Noise only ever adds time, so a slow measurement gets less weight than a fast one.
  rate = !rate ? measured : std::lerp(*rate, std::min(measured, 2 * *rate), measured < *rate ? 0.5 : 0.125);
}

}  // namespace ltn
