#pragma once

#include <algorithm>
#include <utility>

#include "engine/kernels/base/fused_kernel.h"
#include "engine/kernels/elementwise/formula.h"

namespace ltn {

class FormulaKernel : public FusedKernel {
 public:
  explicit FormulaKernel(Formula formula) : formula_(std::move(formula)) {}

  // A formula that has a value for each channel has one tensor among its inputs, which is the first.
  Independence IndependentParts() const override {
    const bool has_channels = std::ranges::count(formula_, Term::kPerChannel, &Term::kind) > 0;
    return {has_channels ? Independence::kSamples : Independence::kElements};
  }

  bool LaunchesAllWork() const override { return true; }
  at::Tensor Try(c10::ArrayRef<c10::IValue> inputs) const override { return Evaluate(formula_, inputs); }

 private:
  const Formula formula_;
};

}  // namespace ltn
