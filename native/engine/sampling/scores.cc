#include "engine/sampling/scores.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "engine/base/torch.h"

namespace ltn {
namespace {

// Returns the lowest score that stays.
float CutDown(std::vector<Candidate>& candidates, int64_t count) {
  if (std::ssize(candidates) <= count) return kBanned;
  std::ranges::nth_element(candidates, candidates.begin() + count - 1, IsLikelier);
  const float lowest = candidates[count - 1].score;
  std::erase_if(candidates, [&](const Candidate& each) { return each.score < lowest; });
  return lowest;
}

double LogSumExp(const std::vector<Candidate>& candidates) {
  if (candidates.empty()) return 0;
  const float largest = std::ranges::min(candidates, IsLikelier).score;
  double sum = 0;
  for (const Candidate& each : candidates) sum += std::exp(each.score - largest);
  return largest + std::log(sum);
}

}  // namespace

// Cutting the list down whenever it has doubled raises the bar, so most tokens cost one comparison.
std::vector<Candidate> Likeliest(std::span<const float> scores, int64_t count) {
  std::vector<Candidate> found;
  float bar = std::numeric_limits<float>::lowest();
  int64_t next_cut = 2 * count;
  for (int32_t token = 0; token < std::ssize(scores); ++token) {
    if (!(scores[token] >= bar)) continue;
    found.push_back({scores[token], token});
    if (std::ssize(found) < next_cut) continue;
    bar = std::max(bar, CutDown(found, count));
    next_cut = 2 * std::ssize(found);
  }
  CutDown(found, count);
  return found;
}

float LogSumExp(std::span<const float> scores) {
  return at::from_blob(const_cast<float*>(scores.data()), {std::ssize(scores)}).logsumexp(0).item<float>();
}

std::span<float> Scores::All() {
  TORCH_INTERNAL_ASSERT(!has_candidates_);
  if (changed_.empty()) changed_.assign(logits.begin(), logits.end());
  return changed_;
}

float& Scores::operator[](int64_t token) { return token >= 0 && token < std::ssize(logits) ? All()[token] : scratch_; }

std::vector<Candidate>& Scores::Candidates() {
  if (!has_candidates_) KeepLikeliest(std::ssize(logits));
  return candidates_;
}

void Scores::KeepLikeliest(int64_t count) {
  count = std::clamp<int64_t>(count, 1, std::ssize(logits));
  if (std::exchange(has_candidates_, true)) {
    CutDown(candidates_, count);
  } else {
    candidates_ = Likeliest(Current(), count);
  }
}

std::vector<double> Scores::Probabilities() {
  const double total = LogSumExp(Candidates());
  return c10::fmap(candidates_, [&](const Candidate& each) { return std::exp(each.score - total); });
}

void Scores::Normalize() {
  const float total = has_candidates_ ? LogSumExp(candidates_) : LogSumExp(Current());
  if (total == kBanned) return;
  for (Candidate& each : candidates_) each.score -= total;
  for (float& score : has_candidates_ ? std::span<float>() : All()) score -= total;
}

}  // namespace ltn
