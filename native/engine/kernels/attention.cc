#include "engine/kernels/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <utility>
#include <vector>

#include "engine/kernels/attend.h"
#include "engine/kernels/cast.h"

namespace ltn {
namespace {

using c10::IValue;

// On a device, preparing a mask takes as many launches as fusing saves. Only the saved memory traffic is a gain, and
// that needs at least this many scores.
constexpr int64_t kMinMaskedScoresOnDevice = 1 << 18;

// Reads a number, or the 0-d CPU tensor that tracing turns a number into.
std::optional<double> NumberOf(const IValue& value) {
  if (value.isDouble() || value.isInt()) return value.toScalar().toDouble();
  if (!value.isTensor()) return std::nullopt;
  const at::Tensor& tensor = value.toTensor();
  return tensor.is_cpu() && tensor.dim() == 0 && !tensor.is_complex() ? std::optional(tensor.item<double>())
                                                                      : std::nullopt;
}

bool IsAllPlainFloat(const Attention& attention) {
  return IsPlainFloat(attention.query) && IsPlainFloat(attention.key) && IsPlainFloat(attention.value) &&
         std::ranges::all_of(attention.changes,
                             [](const ScoreChange& each) { return !each.terms.defined() || IsPlainFloat(each.terms); });
}

at::Tensor AttendOnDevice(const Attention& attention, bool tokens_first) {
  const at::Tensor& query = attention.query;
  const bool is_masked =
      std::ranges::any_of(attention.changes, [](const ScoreChange& each) { return each.terms.defined(); });
  const bool is_small = query.numel() / query.size(3) * attention.key.size(2) < kMinMaskedScoresOnDevice;
  if ((is_masked && is_small) ||
      std::ranges::any_of(attention.changes, [](const ScoreChange& each) { return each.flags.defined(); }))
    return {};
  double scale = 1;
  at::Tensor mask;
  for (const ScoreChange& change : attention.changes) {
    scale *= change.factor;
    if (mask.defined() && change.factor != 1) mask = mask * change.factor;
    if (change.terms.defined()) mask = mask.defined() ? mask + change.terms : change.terms;
  }
  if (!(scale > 0) || (is_masked && mask.dim() < 2)) return {};
  // The fused kernels scale the mask again, which would turn the lowest finite number into minus infinity.
  const auto bounded = is_masked ? std::optional(mask.clamp_min(-MaxFinite(mask.scalar_type()) / 2)
                                                     .clamp_min(-MaxFinite(query.scalar_type()) / 2)
                                                     .to(query.dtype()))
                                 : std::nullopt;
  at::Tensor result = at::scaled_dot_product_attention(query, attention.key, attention.value, bounded, 0, false, scale);
  // Softmax gives NaN for a fully masked row. Such a row's maximum is minus infinity, which times zero is NaN.
  if (is_masked) result.add_(mask.amax(-1, /*keepdim=*/true).mul_(0));
  return tokens_first ? result : result.contiguous();
}

class Decomposed : public FusedKernel {
 public:
  Decomposed(std::vector<ScoreStep> steps, bool tokens_first) : steps_(std::move(steps)), tokens_first_(tokens_first) {}

  Independence IndependentParts() const override { return {Independence::kAttention}; }
  bool LaunchesAllWork() const override { return true; }

  at::Tensor Try(c10::ArrayRef<IValue> inputs) const override {
    const at::Tensor &query = inputs[0].toTensor(), &key = inputs[1].toTensor(), &value = inputs[2].toTensor();
    const bool lacks_batch = query.dim() == 3;
    if (key.dim() != query.dim() || value.dim() != query.dim() || query.dim() < 3 || query.is_nested() ||
        key.is_nested() || key.layout() != at::kStrided)
      return {};
    const auto with_batch = [&](const at::Tensor& each) { return lacks_batch ? each.unsqueeze(0) : each; };
    Attention attention{with_batch(query), with_batch(key.mT()), with_batch(value)};
    attention.if_masked = std::numeric_limits<float>::quiet_NaN();
    const auto add = [&](const ScoreStep& step) {
      const IValue& operand = inputs[step.operand];
      return !(operand.isTensor() && step.kind != ScoreStep::kConvert && operand.toTensor().dim() > query.dim()) &&
             AddChange(step, inputs, attention);
    };
    if (!std::ranges::all_of(steps_, add) || !IsWellFormed(attention)) return {};
    // matmul broadcasts a single key head to all query heads, but rejects any other mismatch.
    if (attention.key.size(1) != attention.query.size(1) && (attention.key.size(1) > 1 || !query.is_cpu())) return {};
    const bool tokens_first = tokens_first_ && !lacks_batch;
    const at::Tensor result = !query.is_cpu()              ? AttendOnDevice(attention, tokens_first)
                              : IsAllPlainFloat(attention) ? AttendOnCpu(std::move(attention), tokens_first)
                                                           : at::Tensor();
    return lacks_batch && result.defined() ? result.squeeze(0) : result;
  }

 private:
  static bool AddChange(const ScoreStep& step, c10::ArrayRef<IValue> inputs, Attention& attention) {
    const IValue& operand = inputs[step.operand];
    if (step.kind == ScoreStep::kConvert) {
      const at::ScalarType dtype = operand.isTensor() ? operand.toTensor().scalar_type()
                                   : operand.isInt()  ? operand.toScalarType()
                                                      : at::kFloat;
      return dtype == at::kFloat || dtype == attention.query.scalar_type();
    }
    auto& changes = attention.changes;
    if (step.kind == ScoreStep::kAdd) {
      // An addition shares one pass over the scores with the scaling before it.
      if (changes.empty() || changes.back().terms.defined() || changes.back().flags.defined()) changes.emplace_back();
      if (operand.isTensor()) changes.back().terms = operand.toTensor();
      return operand.isTensor() &&
             (operand.toTensor().scalar_type() == at::kFloat || operand.toTensor().dtype() == attention.query.dtype());
    }
    const bool scales = step.kind == ScoreStep::kMultiply || step.kind == ScoreStep::kDivide;
    const std::optional<double> number = NumberOf(scales ? operand : inputs[step.filler]);
    // LibTorch rejects a filler that the dtype cannot hold, so leave that case to the original operators.
    if (!number || (scales ? !std::isnormal(static_cast<float>(*number))
                           : std::isfinite(*number) && std::abs(*number) > MaxFinite(at::kFloat)))
      return false;
    if (scales) changes.push_back({step.kind == ScoreStep::kMultiply ? *number : 1 / *number});
    if (!scales)
      changes.push_back({.flags = operand.toTensor(), .flag = step.kind == ScoreStep::kFill, .filler = *number});
    return true;
  }

  const std::vector<ScoreStep> steps_;
  const bool tokens_first_;
};

class ScaledDotProduct : public FusedKernel {
 public:
  Independence IndependentParts() const override { return {Independence::kAttention}; }
  bool LaunchesAllWork() const override { return true; }

  at::Tensor Try(c10::ArrayRef<IValue> inputs) const override {
    Attention attention{inputs[0].toTensor(), inputs[1].toTensor(), inputs[2].toTensor()};
    const auto mask = inputs[3].toOptional<at::Tensor>();
    attention.is_causal = inputs[5].toBool();
    const bool shares_heads = inputs[7].toBool();
    if (!IsPlainFloat(attention.query) || attention.query.dim() != 4 || inputs[4].toDouble() != 0 ||
        (mask && (attention.is_causal || mask->dim() < 2)))
      return {};
    ScoreChange& change = attention.changes.emplace_back();
    change.factor = inputs[6].toOptional<double>().value_or(1 / std::sqrt(attention.query.size(3)));
    change.flag = false;
    change.filler = -std::numeric_limits<double>::infinity();
    if (mask) (mask->is_floating_point() ? change.terms : change.flags) = *mask;
    if (!IsWellFormed(attention) || !IsAllPlainFloat(attention) ||
        (!shares_heads && attention.key.size(1) != attention.query.size(1)))
      return {};
    const bool tokens_first = attention.query.stride(1) < attention.query.stride(2);
    return AttendOnCpu(std::move(attention), tokens_first);
  }
};

// Given a mask and fewer key heads than query heads, PyTorch falls back to its math kernel, which repeats the keys and
// values for each query head. This kernel instead treats the query heads that share a key head as one head with more
// queries.
class FoldedHeads : public FusedKernel {
 public:
  Independence IndependentParts() const override { return {Independence::kAttention}; }

  at::Tensor Try(c10::ArrayRef<IValue> inputs) const override {
    Attention attention{inputs[0].toTensor(), inputs[1].toTensor(), inputs[2].toTensor()};
    const auto given = inputs[3].toOptional<at::Tensor>();
    if (!given || given->dim() < 2 || inputs[5].toBool() || !inputs[7].toBool()) return {};
    ScoreChange& change = attention.changes.emplace_back();
    (given->is_floating_point() ? change.terms : change.flags) = *given;
    if (!IsWellFormed(attention) || attention.key.size(1) == attention.query.size(1)) return {};
    const at::Tensor& query = attention.query;
    const int64_t heads = query.size(1), queries = query.size(2), key_heads = attention.key.size(1);
    const int64_t folded_queries = heads / key_heads * queries;
    at::Tensor mask = *given;
    while (mask.dim() < 4) mask = mask.unsqueeze(0);
    if (mask.size(1) > 1 || mask.size(2) > 1) {
      const int64_t mask_heads = mask.size(1) > 1 ? key_heads : 1;
      mask = mask.expand({-1, mask_heads * heads / key_heads, queries, -1})
                 .reshape({mask.size(0), mask_heads, folded_queries, mask.size(3)});
    }
    return at::scaled_dot_product_attention(query.reshape({query.size(0), key_heads, folded_queries, query.size(3)}),
                                            attention.key, attention.value, mask, 0, false,
                                            inputs[6].toOptional<double>())
        .reshape({query.size(0), heads, queries, attention.value.size(3)});
  }
};

}  // namespace

std::unique_ptr<FusedKernel> AttentionWithFoldedHeads() { return std::make_unique<FoldedHeads>(); }

std::unique_ptr<FusedKernel> DecomposedAttention(std::vector<ScoreStep> steps, bool tokens_first) {
  return std::make_unique<Decomposed>(std::move(steps), tokens_first);
}

std::unique_ptr<FusedKernel> ScaledDotProductAttention() { return std::make_unique<ScaledDotProduct>(); }

}  // namespace ltn
