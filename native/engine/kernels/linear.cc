#include "engine/kernels/linear.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "engine/kernels/base/id_reader.h"
#include "engine/kernels/gemm/multiply.h"
#include "engine/kernels/gemm/rounded_inputs.h"

namespace ltn {
namespace {

class Embedding : public Layer {
 public:
  explicit Embedding(std::shared_ptr<const PackedWeight> table) : table_(std::move(table)) {}

  Independence IndependentParts() const override { return {Independence::kElements}; }

  at::Tensor Apply(const at::Tensor& ids, at::Tensor) override {
    if (!IdReader::Takes(ids)) return at::embedding(table_->Unpack(), ids);
    at::DimVector sizes(ids.sizes());
    sizes.push_back(table_->depth());
    at::Tensor output = NewFloats(sizes);
    table_->Gather(
        ids.numel(), [reader = IdReader(ids, table_->columns())](int64_t at) { return reader[at]; },
        output.mutable_data_ptr<float>());
    return output;
  }

 private:
  const std::shared_ptr<const PackedWeight> table_;
};

}  // namespace

bool PackedLinear::Takes(const at::Tensor& weight, const at::Tensor& bias) {
  return weight.dim() == 2 && Panels::AreWorthMaking(weight) &&
         (!bias.defined() || (IsPlainFloat(bias) && bias.sizes() == at::IntArrayRef{weight.size(0)}));
}

bool PackedLinear::Fits(const at::Tensor& input) const {
  return IsPlainFloat(input) && input.dim() > 0 && input.size(-1) == panels_.depth();
}

at::Tensor PackedLinear::NewOutput(const at::Tensor& input) const {
  at::DimVector sizes(input.sizes());
  sizes.back() = panels_.columns();
  return NewFloats(sizes);
}

void PackedLinear::RunJobs(c10::ArrayRef<Job> jobs, const at::Tensor& input) {
  if (input.numel() == 0) return;
  const StridedMatrix matrix = AsMatrix(input, RowMajor(input.dim()));
  const Rows rows{FloatsOf(matrix.tensor), input.numel() / input.size(-1), matrix.stride, input.size(-1)};
  if (jobs.size() == 1 && !jobs[0].layer->definition_.rounds_inputs)
    return Multiply(rows, jobs[0].layer->panels_, jobs[0].to);
  struct Part {
    const Panels* weight;
    Destination to;
    std::optional<RoundedRows> rounded;
  };
  c10::SmallVector<Part, 4> parts;
  // Layers whose weights have the same blocks share their rounded inputs.
  c10::SmallVector<RoundedInputs, 1> rounded;
  int64_t panels = 0;
  for (const auto& [layer, to] : jobs) {
    Part& part = parts.emplace_back(Part{&layer->panels_, to, std::nullopt});
    panels += part.weight->count();
    if (!layer->definition_.rounds_inputs) continue;
    const auto found = std::ranges::find(rounded, part.weight->encoding().block, &RoundedInputs::block);
    part.rounded = (found != rounded.end() ? *found : rounded.emplace_back(rows, part.weight->encoding().block)).rows();
  }
  const int64_t depth = rounded.empty() ? rows.run_length : CeilDivide(rows.run_length, 3);
  LaunchPanels(rows.count, panels, depth, [=](int64_t panel, int64_t first, int64_t end) {
    const Part* part = parts.begin();
    while (panel >= part->weight->count()) panel -= (part++)->weight->count();
    part->rounded ? ChosenKernels()->multiply_integers(part->weight->Times(*part->rounded, part->to), panel, first, end)
                  : ChosenKernels()->multiply(part->weight->Times(rows, part->to), panel, first, end);
  });
}

at::Tensor PackedLinear::Apply(const at::Tensor& input, at::Tensor other) {
  const auto& [weight, bias, epilogue, rounds_inputs] = definition_;
  if (!Fits(input)) return epilogue.Apply(at::linear(input, weight->Unpack(), bias), std::move(other));
  at::Tensor output = NewOutput(input);
  float* data = output.mutable_data_ptr<float>();
  if (other.defined() && !(HasFloats(other) && other.sizes() == output.sizes())) {
    RunJobs(Job{this, {data, panels_.columns(), nullptr, FloatsOf(bias)}}, input);
    return epilogue.Apply(std::move(output), std::move(other));
  }
  const StridedMatrix second = other.defined() ? AsMatrix(other, RowMajor(other.dim())) : StridedMatrix();
  RunJobs(Job{this, epilogue.Into(data, panels_.columns(), second)}, input);
  return output;
}

void PackedLinear::ApplyAll(c10::ArrayRef<PackedLinear*> layers, const at::Tensor& input, torch::jit::Stack& results) {
  if (!std::ranges::all_of(layers, [&](const PackedLinear* layer) { return layer->Fits(input); })) {
    for (PackedLinear* layer : layers) results.emplace_back(layer->Apply(input, {}));
    return;
  }
  c10::SmallVector<Job, 4> jobs;
  for (const PackedLinear* layer : layers) {
    float* data = results.emplace_back(layer->NewOutput(input)).toTensor().mutable_data_ptr<float>();
    jobs.push_back({layer, layer->definition_.epilogue.Into(data, layer->panels_.columns(), {})});
  }
  RunJobs(jobs, input);
}

std::unique_ptr<Layer> PackedEmbedding(std::shared_ptr<const PackedWeight> table) {
  return std::make_unique<Embedding>(std::move(table));
}

}  // namespace ltn
