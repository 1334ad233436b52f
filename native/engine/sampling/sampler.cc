#include "engine/sampling/sampler.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <utility>
#include <vector>

#include "engine/wire/describe.h"

namespace ltn {
namespace {

struct Pick {
  Candidate candidate;
  // What the picks are ordered by: the score, and for a random draw its noise.
  double rank;
};

// The output function of SplitMix64.
uint64_t Scramble(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

uint64_t Mix(uint64_t state, uint64_t count) { return Scramble(state + (count + 1) * 0x9e3779b97f4a7c15); }

// Adding Gumbel noise to each score and taking the highest draws in proportion to the probabilities, without
// replacement. A walk along their running sum would too, but there a rounding error in one probability shifts all later
// tokens. Here each token's noise depends only on the seed and its id, so rounding matters only in a near tie.
std::vector<Pick> Draw(const std::vector<Candidate>& candidates, size_t count, uint64_t seed) {
  std::vector<Pick> picks;
  for (const Candidate& each : candidates) {
    const uint64_t bits = Mix(seed, each.token);
    // A bound on the noise that needs no logarithm rules out most tokens.
    const double highest = each.score + (std::countl_zero(bits) + 1) * std::numbers::ln2;
    if (picks.size() == count && highest <= picks.back().rank) continue;
    const double uniform = (static_cast<double>(bits >> 12) + 0.5) * 0x1p-52;
    const Pick pick{each, each.score - std::log(-std::log1p(-uniform))};
    picks.insert(std::ranges::upper_bound(picks, pick.rank, std::greater<>(), &Pick::rank), pick);
    if (picks.size() > count) picks.pop_back();
  }
  return picks;
}

std::vector<Candidate> InOrder(std::vector<Candidate> candidates, size_t count) {
  count = std::min(count, candidates.size());
  std::ranges::partial_sort(candidates, candidates.begin() + count, IsLikelier);
  candidates.resize(count);
  return candidates;
}

std::vector<Pick> PickFrom(Scores& scores, const SampleRequest& request) {
  if (request.seed) return Draw(scores.Candidates(), request.count, Mix(Scramble(*request.seed), request.stream));
  scores.KeepLikeliest(request.count);
  return c10::fmap(InOrder(scores.Candidates(), request.count), [](Candidate each) { return Pick{each, each.score}; });
}

}  // namespace

Sampler::Sampler(const std::vector<StepSettings>& steps) {
  for (const StepSettings& settings : steps) {
    std::unique_ptr<SamplerStep> step = MakePenalty(settings);
    steps_.push_back(step ? std::move(step) : MakeCutoff(settings));
    TORCH_CHECK(steps_.back() != nullptr, "There is no sampler step named ", settings.name);
  }
}

void Sampler::Accept(int32_t token) {
  text_.push_back(token);
  for (const auto& step : steps_) step->Accept(token);
}

c10::IValue Sampler::Sample(const at::Tensor& given, const SampleRequest& request) const {
  const at::Tensor row = given.to(at::kFloat).contiguous();
  // The maximum is NaN if any element is.
  if (!std::isfinite(row.max().item<float>())) return {};
  const std::span logits(row.const_data_ptr<float>(), row.numel());
  Scores scores(logits, text_, request.allowed);
  for (const auto& step : steps_) step->Apply(scores);

  const double total = request.logprobs ? LogSumExp(logits) : 0;
  c10::impl::GenericList picks(c10::AnyType::get()), alternatives(c10::AnyType::get());
  for (const auto& [candidate, rank] : PickFrom(scores, request)) {
    const auto& [score, token] = candidate;
    picks.push_back(Record({{"id", token}, {"score", score}, {"rank", rank}, {"logprob", logits[token] - total}}));
  }
  if (const int64_t count = request.logprobs.value_or(0); count > 0) {
    for (const auto& [logit, token] : InOrder(Likeliest(logits, count), count))
      alternatives.push_back(Record({{"id", token}, {"logprob", logit - total}}));
  }
  return Record({{"picks", picks}, {"alternatives", alternatives}});
}

}  // namespace ltn
