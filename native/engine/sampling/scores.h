// The scores of the next token, as the steps of a sampler change them.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

namespace ltn {

constexpr float kBanned = -std::numeric_limits<float>::infinity();

struct Candidate {
  float score;
  int32_t token;
};

// Orders by falling score. Of equal scores the lower token id comes first, as in argmax.
inline bool IsLikelier(const Candidate& a, const Candidate& b) {
  return a.score > b.score || (a.score == b.score && a.token < b.token);
}

// The `count` highest of these scores and any that tie with the last, in no order. Banned tokens are left out.
std::vector<Candidate> Likeliest(std::span<const float> scores, int64_t count);

// The logarithm of the sum of their exponentials.
float LogSumExp(std::span<const float> scores);

// Penalties and bans change a score for every token. Once a step has cut the tokens down to a list of candidates, the
// steps after it work on that list.
class Scores {
 public:
  Scores(std::span<const float> logits, std::span<const int32_t> text, std::span<const uint32_t> allowed)
      : logits(logits), text(text), allowed(allowed) {}

  // What the model gave, unchanged.
  const std::span<const float> logits;
  // The prompt and the answer so far.
  const std::span<const int32_t> text;
  // A bit for each token that a grammar allows. Empty without a grammar.
  const std::span<const uint32_t> allowed;

  // A score for every token. Only for steps that come before the first use of the candidates.
  std::span<float> All();
  // The score of one token, or a scratch number for an id beyond the vocabulary.
  float& operator[](int64_t token);

  std::vector<Candidate>& Candidates();
  // Leaves the `count` likeliest candidates, and any that tie with the last.
  void KeepLikeliest(int64_t count);
  // The candidates' probabilities, in their order.
  std::vector<double> Probabilities();
  // Turns the scores into log-probabilities.
  void Normalize();

 private:
  std::span<const float> Current() const { return changed_.empty() ? logits : changed_; }

  // Greedy decoding with no penalties never copies the logits.
  std::vector<float> changed_;
  std::vector<Candidate> candidates_;
  bool has_candidates_ = false;
  float scratch_ = 0;
};

}  // namespace ltn
