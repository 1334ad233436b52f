// Picks the next token from a decoder's logits. lib/generate/sampling.ts decides which steps a sampler has.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/base/resource.h"
#include "engine/sampling/scores.h"

namespace ltn {

// One penalty, ban or cut-off, as one of transformers' logits processors is.
class SamplerStep {
 public:
  virtual ~SamplerStep() = default;
  // It changes nothing in the step, so a model call that fails can be made again.
  virtual void Apply(Scores& scores) const = 0;
  // Called for each token of the prompt and of the answer, in order.
  virtual void Accept(int32_t) {}
};

// Mirrors SamplerStep in lib/bridge/sampler.ts, which says what each step's numbers and lists are.
struct StepSettings {
  std::string name;
  std::vector<double> numbers;
  std::vector<std::vector<int32_t>> lists;
};

// Each returns null for a name that is not its own.
std::unique_ptr<SamplerStep> MakePenalty(const StepSettings& settings);
std::unique_ptr<SamplerStep> MakeCutoff(const StepSettings& settings);

// A step that keeps nothing of the text.
template <class Function>
std::unique_ptr<SamplerStep> StepOf(Function function) {
  struct Stateless : SamplerStep {
    explicit Stateless(Function function) : function(std::move(function)) {}
    void Apply(Scores& scores) const override { function(scores); }
    Function function;
  };
  return std::make_unique<Stateless>(std::move(function));
}

// Mirrors SampleRequest in lib/bridge/sampler.ts.
struct SampleRequest {
  int64_t count = 1;
  // Without a seed, the tokens with the highest scores are picked.
  std::optional<uint64_t> seed;
  uint64_t stream = 0;
  std::optional<int64_t> logprobs;
  std::vector<uint32_t> allowed;
};

// JavaScript calls Accept only between model calls, so no lock is needed.
class Sampler : public Resource {
 public:
  explicit Sampler(const std::vector<StepSettings>& steps);

  void Accept(int32_t token);

  // The form of Sample in lib/bridge/sampler.ts, or None if the logits hold a NaN or an overflow.
  c10::IValue Sample(const at::Tensor& logits, const SampleRequest& request) const;

 private:
  std::vector<std::unique_ptr<SamplerStep>> steps_;
  std::vector<int32_t> text_;
};

}  // namespace ltn
