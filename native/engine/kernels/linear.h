#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/kernels/gemm/int8.h"
#include "engine/kernels/gemm/panels.h"
#include "engine/kernels/layer.h"

namespace ltn {

// linear(input, weight, bias) * scale, and then an epilogue.
class PackedLinear : public Layer {
 public:
  struct Definition {
    at::Tensor weight;
    // Either may be undefined.
    at::Tensor bias;
    at::Tensor scale;
    Epilogue epilogue;
  };

  static bool Takes(const at::Tensor& weight, const at::Tensor& bias);

  PackedLinear(const Definition& definition, bool in_int8);

  bool IsInInt8() const { return int8_.has_value(); }
  Independence IndependentParts() const override { return {Independence::kRows, true}; }
  at::Tensor Apply(const at::Tensor& input, const std::optional<at::Tensor>& other) override;

  // Applies several layers to one input in a single parallel region. No layer's epilogue may have an `other` tensor.
  static void ApplyAll(c10::ArrayRef<PackedLinear*> layers, const at::Tensor& input, torch::jit::Stack& results);

 private:
  struct Job {
    const PackedLinear* layer;
    at::Tensor output;
    Destination to;
  };

  bool Fits(const at::Tensor& input) const;
  Job JobFor(const at::Tensor& input) const;
  static void RunJobs(c10::ArrayRef<Job> jobs, const at::Tensor& input);

  // The weight is cleared here if `floats_` holds it.
  Definition definition_;
  const int64_t columns_;
  const int64_t depth_;
  std::shared_ptr<const PackedWeight> floats_;
  std::optional<Int8Panels> int8_;
  // The scale and bias as Destination needs them: including the int8 scales, and with the bias already scaled.
  at::Tensor scale_;
  at::Tensor bias_;
};

// An embedding that reads its rows from the panels of a linear layer with a tied weight.
std::unique_ptr<Layer> PackedEmbedding(std::shared_ptr<const PackedWeight> table);

}  // namespace ltn
