// The sampler steps that raise, lower or ban particular tokens.
#include <algorithm>
#include <cmath>
#include <memory>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "engine/sampling/sampler.h"

namespace ltn {
namespace {

using Tokens = std::span<const int32_t>;

bool EndsWith(Tokens text, Tokens end) {
  return end.size() <= text.size() && std::ranges::equal(text.last(end.size()), end);
}

// Makes each token of a set less likely by a factor. The set is given, or else is the text's own tokens.
class RepetitionPenalty : public SamplerStep {
 public:
  explicit RepetitionPenalty(const StepSettings& settings)
      : penalty_(settings.numbers.at(0)), follows_text_(settings.lists.empty()) {
    if (!follows_text_) seen_.insert(settings.lists[0].begin(), settings.lists[0].end());
  }

  void Accept(int32_t token) override {
    if (follows_text_) seen_.insert(token);
  }

  void Apply(Scores& scores) const override {
    for (const int32_t token : seen_) {
      float& score = scores[token];
      score = score < 0 ? score * penalty_ : score / penalty_;
    }
  }

 private:
  const float penalty_;
  const bool follows_text_;
  std::unordered_set<int32_t> seen_;
};

// OpenAI's two penalties, which count the tokens of the answer and not those of the prompt.
class FrequencyPenalty : public SamplerStep {
 public:
  explicit FrequencyPenalty(const std::vector<double>& numbers)
      : frequency_(numbers.at(0)), presence_(numbers.at(1)), prompt_left_(numbers.at(2)) {}

  void Accept(int32_t token) override {
    if (prompt_left_-- <= 0) ++counts_[token];
  }

  void Apply(Scores& scores) const override {
    for (const auto& [token, count] : counts_) scores[token] -= count * frequency_ + presence_;
  }

 private:
  const float frequency_, presence_;
  int64_t prompt_left_;
  std::unordered_map<int32_t, int32_t> counts_;
};

// Bans each token that would complete an n-gram of `source`.
void BanNgrams(Scores& scores, Tokens source, size_t size) {
  for (size_t start = 0; start + size <= source.size(); ++start) {
    if (EndsWith(scores.text, source.subspan(start, size - 1))) scores[source[start + size - 1]] = kBanned;
  }
}

// Bans the tokens that the grammar does not allow. If the earlier steps have banned all that it does allow, they give
// way, since the caller relies on the grammar.
void ApplyGrammar(Scores& scores) {
  if (scores.allowed.empty()) return;
  const std::span<float> all = scores.All();
  const auto is_allowed = [&](size_t token) {
    return token / 32 < scores.allowed.size() && (scores.allowed[token / 32] >> token % 32 & 1) != 0;
  };
  bool has_any = false;
  for (size_t token = 0; token < all.size(); ++token) {
    if (!is_allowed(token)) all[token] = kBanned;
    has_any |= all[token] > kBanned;
  }
  const float total = has_any ? 0 : LogSumExp(scores.logits);
  for (size_t token = 0; !has_any && token < all.size(); ++token) {
    if (is_allowed(token)) all[token] = scores.logits[token] - total;
  }
}

// Whisper's rules for timestamps, which are the tokens after <|notimestamps|>. An answer begins with a timestamp, each
// segment's text lies between two, and time never goes back.
class TimestampRules : public SamplerStep {
 public:
  explicit TimestampRules(const std::vector<double>& numbers)
      : prompt_length_(numbers.at(0)),
        end_token_(numbers.at(1)),
        zero_(numbers.at(2)),
        max_initial_(std::min(numbers.at(3), 0x1p31)) {}

  void Apply(Scores& scores) const override {
    const std::span<float> all = scores.All();
    const int64_t size = std::ssize(all);
    TORCH_CHECK(zero_ > 0 && zero_ < size, "The model's vocabulary has no timestamp tokens.");
    const auto ban = [&](int64_t from, int64_t to) {
      for (int64_t token = from; token < std::min(to, size); ++token) all[token] = kBanned;
    };
    const auto is_timestamp = [&](int32_t token) { return token >= zero_; };
    const Tokens answer = scores.text.subspan(std::min(prompt_length_, scores.text.size()));

    ban(zero_ - 1, zero_);
    if (answer.empty()) {
      ban(0, zero_);
      ban(zero_ + max_initial_ + 1, size);
    } else if (const auto last = std::find_if(answer.rbegin(), answer.rend(), is_timestamp); last != answer.rend()) {
      if (last != answer.rbegin()) {
        // A segment is open, and must end later than it began.
        ban(zero_, int64_t{*last} + 1);
      } else if (answer.size() == 1 || is_timestamp(last[1])) {
        // A segment has just begun, and needs text.
        ban(zero_, size);
      } else {
        // A segment has just ended. The answer ends too, or the next segment begins no earlier.
        ban(0, end_token_);
        ban(zero_, *last);
      }
    }
    // Neighbouring timestamps share their probability, so they compete with the likeliest other token as one.
    if (LogSumExp(all.subspan(zero_)) > std::ranges::max(all.first(zero_))) ban(0, zero_);
  }

 private:
  const size_t prompt_length_;
  // `zero_` is the token <|0.00|>.
  const int64_t end_token_, zero_, max_initial_;
};

}  // namespace

std::unique_ptr<SamplerStep> MakePenalty(const StepSettings& settings) {
  const std::string& name = settings.name;
  const auto& numbers = settings.numbers;
  const auto& lists = settings.lists;
  if (name == "repetition") return std::make_unique<RepetitionPenalty>(settings);
  if (name == "frequency") return std::make_unique<FrequencyPenalty>(numbers);
  if (name == "timestamps") return std::make_unique<TimestampRules>(numbers);
  if (name == "grammar") return StepOf(ApplyGrammar);
  if (name == "normalize") return StepOf([](Scores& scores) { scores.Normalize(); });
  if (name == "ngrams") {
    return StepOf([size = std::max<size_t>(numbers.at(0), 1), lists](Scores& scores) {
      BanNgrams(scores, lists.empty() ? scores.text : lists[0], size);
    });
  }
  if (name == "bias") {
    return StepOf([lists, numbers](Scores& scores) {
      for (size_t index = 0; index < lists.size(); ++index) {
        const Tokens tokens = lists[index];
        if (!tokens.empty() && EndsWith(scores.text, tokens.first(tokens.size() - 1)))
          scores[tokens.back()] += numbers.at(index);
      }
    });
  }
  if (name == "ban") {
    return StepOf([tokens = lists.at(0), from = numbers.at(0), to = numbers.at(1)](Scores& scores) {
      if (scores.text.size() < from || scores.text.size() >= to) return;
      for (const int32_t token : tokens) scores[token] = kBanned;
    });
  }
  if (name == "force") {
    return StepOf([tokens = lists.at(0), length = numbers.at(0)](Scores& scores) {
      if (scores.text.size() != length) return;
      std::ranges::fill(scores.All(), kBanned);
      for (const int32_t token : tokens) scores[token] = 0;
    });
  }
  if (name == "boost") {
    return StepOf([tokens = lists.at(0), start = numbers.at(0), factor = numbers.at(1)](Scores& scores) {
      if (scores.text.size() <= start) return;
      const double growth = std::min(std::pow(factor, scores.text.size() - start), 1e30) - 1;
      for (const int32_t token : tokens) {
        if (scores[token] > kBanned) scores[token] += std::abs(scores[token]) * growth;
      }
    });
  }
  return nullptr;
}

}  // namespace ltn
