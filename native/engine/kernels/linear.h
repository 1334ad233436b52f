#pragma once

#include <memory>
#include <utility>

#include "engine/kernels/gemm/packed_weight.h"
#include "engine/kernels/layer.h"

namespace ltn {

// linear(input, weight, bias), and then an epilogue.
class PackedLinear : public Layer {
 public:
  struct Definition {
    std::shared_ptr<const PackedWeight> weight;
    // Dense, or undefined.
    at::Tensor bias;
    Epilogue epilogue;
    // Whether to run an IntegerProduct, which the weight must have blocks for.
    bool rounds_inputs;
  };

  static bool Takes(const at::Tensor& weight, const at::Tensor& bias);

  explicit PackedLinear(Definition definition) : definition_(std::move(definition)), panels_(*definition_.weight) {}

  Independence IndependentParts() const override { return {Independence::kRows, true}; }
  at::Tensor Apply(const at::Tensor& input, at::Tensor other) override;

  // Applies several layers to one input in a single parallel region. No layer's epilogue may have an `other` tensor.
  static void ApplyAll(c10::ArrayRef<PackedLinear*> layers, const at::Tensor& input, torch::jit::Stack& results);

 private:
  struct Job {
    const PackedLinear* layer;
    Destination to;
  };

  bool Fits(const at::Tensor& input) const;
  at::Tensor NewOutput(const at::Tensor& input) const;
  static void RunJobs(c10::ArrayRef<Job> jobs, const at::Tensor& input);

  const Definition definition_;
  const Panels& panels_;
};

std::unique_ptr<Layer> PackedEmbedding(std::shared_ptr<const PackedWeight> table);

}  // namespace ltn
