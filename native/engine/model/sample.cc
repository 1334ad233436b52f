#include "engine/model/sample.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <utility>
#include <vector>

#include "engine/devices/devices.h"
#include "engine/wire/pack.h"
#include "engine/wire/unpack.h"

namespace ltn {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

struct Draw {
  explicit Draw(c10::ArrayRef<c10::IValue> fields)
      : temperature(fields[0].toDouble()),
        top_k(fields[1].toInt()),
        top_p(fields[2].toDouble()),
        seed(fields[3].toInt()),
        turn(fields[4].toInt()),
        banned(fields[5].toIntVector()),
        allowed(fields[6].toIntVector()) {}

  static c10::TypePtr Type() {
    const c10::TypePtr real = c10::FloatType::get(), whole = c10::IntType::get(), list = c10::ListType::ofInts();
    return c10::TupleType::create({real, whole, real, whole, whole, list, list});
  }

  double temperature;
  int64_t top_k;
  double top_p;
  uint64_t seed, turn;
  // With no `allowed`, everything is.
  std::vector<int64_t> banned, allowed;
};

struct Candidate {
  float weight;
  int64_t index;
};

bool IsLikelier(const Candidate& a, const Candidate& b) {
  return a.weight > b.weight || (a.weight == b.weight && a.index < b.index);
}

// The output function of SplitMix64.
uint64_t Scramble(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

uint64_t Mix(uint64_t state, uint64_t count) { return Scramble(state + (count + 1) * 0x9e3779b97f4a7c15); }

void Restrict(std::span<float> logits, const Draw& draw) {
  const auto exists = [&](int64_t index) { return index >= 0 && index < std::ssize(logits); };
  if (!draw.allowed.empty()) {
    const std::vector<float> before(logits.begin(), logits.end());
    std::ranges::fill(logits, -kInfinity);
    for (const int64_t index : draw.allowed) {
      if (exists(index)) logits[index] = before[index];
    }
  }
  for (const int64_t index : draw.banned) {
    if (exists(index)) logits[index] = -kInfinity;
  }
}

void KeepLikeliest(std::vector<Candidate>& candidates, int64_t count) {
  if (count <= 0 || count >= std::ssize(candidates)) return;
  std::ranges::nth_element(candidates, candidates.begin() + count, IsLikelier);
  candidates.resize(count);
}

// The fewest of the likeliest that hold this share of the weight.
void KeepNucleus(std::vector<Candidate>& candidates, double share) {
  if (share >= 1) return;
  double total = 0;
  for (const Candidate& each : candidates) total += each.weight;
  // All that are lighter than this weigh less together than what is to go, so they need not be sorted.
  const double negligible = (1 - share) * total / static_cast<double>(candidates.size());
  std::erase_if(candidates, [&](const Candidate& each) { return each.weight < std::min(negligible, 1.0); });
  std::ranges::sort(candidates, IsLikelier);
  size_t kept = 0;
  for (double held = 0; kept < candidates.size() && (kept == 0 || held < share * total); ++kept)
    held += candidates[kept].weight;
  candidates.resize(kept);
}

// Each candidate gets an exponential waiting time of its own, divided by its weight, and the first to arrive wins.
// That draws in proportion to the weights. A walk along their running sum would too, but there a rounding error in any
// weight moves all later candidates. Here it changes the winner only in a near tie.
int64_t Race(const std::vector<Candidate>& candidates, uint64_t state) {
  double earliest = std::numeric_limits<double>::infinity();
  int64_t winner = -1;
  for (const auto& [weight, index] : candidates) {
    const double uniform = (static_cast<double>(Mix(state, index) >> 12) + 0.5) * 0x1p-52;
    // The waiting time is no less than `uniform`, so most need no logarithm.
    if (uniform >= earliest * weight) continue;
    const double arrival = -std::log1p(-uniform) / weight;
    if (arrival >= earliest) continue;
    earliest = arrival;
    winner = index;
  }
  return winner;
}

int64_t SampleRow(at::Tensor row, const Draw& draw) {
  if (!draw.banned.empty() || !draw.allowed.empty()) {
    row = row.clone();
    Restrict({row.mutable_data_ptr<float>(), static_cast<size_t>(row.numel())}, draw);
  }
  // It is NaN where any element is.
  const float largest = row.amax().item<float>();
  if (!std::isfinite(largest)) return -1;
  const std::span logits(row.const_data_ptr<float>(), row.numel());
  if (draw.temperature < std::numeric_limits<float>::min() || draw.top_k == 1)
    return std::ranges::find(logits, largest) - logits.begin();

  const double temperature = std::min<double>(draw.temperature, std::numeric_limits<float>::max());
  const at::Tensor weights = row.sub(largest).div_(temperature).exp_();
  std::vector<Candidate> candidates;
  candidates.reserve(logits.size());
  const float* weight = weights.const_data_ptr<float>();
  for (int64_t index = 0; index < std::ssize(logits); ++index) {
    if (weight[index] > 0) candidates.push_back({weight[index], index});
  }
  KeepLikeliest(candidates, draw.top_k);
  KeepNucleus(candidates, draw.top_p);
  return Race(candidates, Mix(Scramble(draw.seed), draw.turn));
}

}  // namespace

Packet SampleRows(const Packet& arguments, c10::Device device) {
  const c10::InferenceMode inference;
  Lane lane(TransferStream(device));
  return lane.Run(code::kExecution, [&] {
    const c10::Argument tensors("logits", c10::ListType::ofTensors());
    const c10::Argument rows("draws", c10::ListType::create(Draw::Type()));
    const auto given = UnpackArguments(arguments, {tensors, rows}, lane, {{.written = false}});
    at::Tensor logits = given[0].toTensorVector().at(0).to(at::kFloat).contiguous();
    const c10::ArrayRef<c10::IValue> draws = given[1].toListRef();
    TapeReader::Require(logits.dim() == 2 && logits.size(0) == std::ssize(draws) && logits.size(1) > 0);
    if (!logits.is_cpu()) logits = lane.StartCopyToHost(logits);
    lane.Wait();
    std::vector<int64_t> drawn;
    for (const c10::IValue& draw : draws)
      drawn.push_back(SampleRow(logits[std::ssize(drawn)], Draw(draw.toTupleRef().elements())));
    return Pack(std::move(drawn), lane);
  });
}

}  // namespace ltn
