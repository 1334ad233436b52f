// The sampler steps that shape the distribution of a random draw: its temperature, and the ways to cut off its tail.
#include <algorithm>
#include <cmath>
#include <map>
#include <memory>
#include <numeric>
#include <string>
#include <vector>

#include "engine/sampling/sampler.h"

namespace ltn {
namespace {

constexpr int64_t kTopHCandidates = 100;

double EntropyTerm(double probability) { return probability > 0 ? -probability * std::log(probability) : 0; }

double EntropyOf(const std::vector<double>& probabilities) {
  return std::transform_reduce(probabilities.begin(), probabilities.end(), 0.0, std::plus<>(), EntropyTerm);
}

int64_t CountAtLeast(const std::vector<double>& probabilities, double threshold) {
  return std::ranges::count_if(probabilities, [&](double each) { return each >= threshold; });
}

void Truncate(std::vector<Candidate>& candidates, int64_t count) {
  candidates.resize(std::min(count, std::ssize(candidates)));
}

// In each of these, `least` is the number of candidates that must stay. A beam search needs more than one.

void TopK(Scores& scores, double count, int64_t least) {
  scores.KeepLikeliest(std::max<int64_t>(std::min(count, 0x1p31), least));
}

// Keeps the fewest of the likeliest tokens whose probabilities add up to `share`.
void TopP(Scores& scores, double share, int64_t least) {
  std::vector<double> probabilities = scores.Probabilities();
  // Those below this hold less together than is to be cut, so they need not be sorted.
  const double negligible = (1 - share) / probabilities.size();
  std::erase_if(probabilities, [&](double each) { return each < negligible; });
  std::ranges::sort(probabilities, std::greater<>());
  int64_t count = 0;
  for (double held = 0; count < std::ssize(probabilities) && held < share; ++count) held += probabilities[count];
  scores.KeepLikeliest(std::max(count, least));
  std::ranges::sort(scores.Candidates(), IsLikelier);
  Truncate(scores.Candidates(), std::max(count, least));
}

// Keeps the likeliest tokens for as long as their entropy is within `share` of the whole.
void TopH(Scores& scores, double share, int64_t) {
  scores.KeepLikeliest(kTopHCandidates);
  std::ranges::sort(scores.Candidates(), IsLikelier);
  Truncate(scores.Candidates(), kTopHCandidates);
  const std::vector<double> probabilities = scores.Probabilities();
  double left = share * EntropyOf(probabilities);
  const auto end = std::ranges::find_if(probabilities, [&](double each) { return (left -= EntropyTerm(each)) < 0; });
  Truncate(scores.Candidates(), std::max<int64_t>(end - probabilities.begin(), 1));
}

void MinP(Scores& scores, double share, int64_t least) {
  const std::vector<double> probabilities = scores.Probabilities();
  if (probabilities.empty()) return;
  TopK(scores, CountAtLeast(probabilities, share * std::ranges::max(probabilities)), least);
}

void Epsilon(Scores& scores, double epsilon, int64_t least) {
  TopK(scores, CountAtLeast(scores.Probabilities(), epsilon), least);
}

void Eta(Scores& scores, double epsilon, int64_t least) {
  Epsilon(scores, std::min(epsilon, std::sqrt(epsilon) * std::exp(-EntropyOf(scores.Probabilities()))), least);
}

// Keeps the tokens whose surprisal is nearest to the entropy, until their probabilities add up to `share`.
void Typical(Scores& scores, double share, int64_t least) {
  const std::vector<double> probabilities = scores.Probabilities();
  const double entropy = EntropyOf(probabilities);
  const auto distances = c10::fmap(probabilities, [&](double each) { return std::abs(-std::log(each) - entropy); });
  std::vector<size_t> order(probabilities.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t index) { return distances[index]; });
  std::vector<Candidate> kept;
  double held = 0, last = 0;
  for (const size_t index : order) {
    if (held >= share && std::ssize(kept) >= least && distances[index] > last) break;
    kept.push_back(scores.Candidates()[index]);
    held += probabilities[index];
    last = distances[index];
  }
  scores.Candidates() = std::move(kept);
}

void Temperature(Scores& scores, double temperature, int64_t) {
  for (float& score : scores.All()) score /= temperature;
}

}  // namespace

std::unique_ptr<SamplerStep> MakeCutoff(const StepSettings& settings) {
  const std::map<std::string, void (*)(Scores&, double, int64_t)> cutoffs{{"temperature", Temperature},
                                                                          {"topH", TopH},
                                                                          {"topK", TopK},
                                                                          {"topP", TopP},
                                                                          {"minP", MinP},
                                                                          {"typicalP", Typical},
                                                                          {"epsilonCutoff", Epsilon},
                                                                          {"etaCutoff", Eta}};
  const auto found = cutoffs.find(settings.name);
  if (found == cutoffs.end()) return nullptr;
  return StepOf([cut = found->second, value = settings.numbers.at(0), least = settings.numbers.at(1)](Scores& scores) {
    cut(scores, std::min(value, 1e30), least);
  });
}

}  // namespace ltn
