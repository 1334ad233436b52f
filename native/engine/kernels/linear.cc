#include "engine/kernels/linear.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "engine/kernels/gemm/multiply.h"
#include "engine/kernels/gemm/rounded_inputs.h"

namespace ltn {
namespace {

class Embedding : public Layer {
 public:
  explicit Embedding(std::shared_ptr<const PackedWeight> table) : table_(std::move(table)) {}

  Independence IndependentParts() const override { return {Independence::kElements}; }

  at::Tensor Apply(const at::Tensor& ids, const std::optional<at::Tensor>&) override {
    const bool is_index = ids.scalar_type() == at::kLong || ids.scalar_type() == at::kInt;
    if (!is_index || !ids.is_cpu() || ids.layout() != at::kStrided || ids.is_nested())
      return at::embedding(table_->Unpack(), ids);
    const at::Tensor dense = ids.to(at::kLong).contiguous();
    at::DimVector sizes(ids.sizes());
    sizes.push_back(table_->depth());
    at::Tensor output = NewFloats(sizes);
    const c10::ArrayRef<int64_t> indices(dense.const_data_ptr<int64_t>(), dense.numel());
    for (const int64_t id : indices) TORCH_CHECK_INDEX(id >= 0 && id < table_->columns(), "index out of range in self");
    table_->Gather(indices, output.mutable_data_ptr<float>());
    return output;
  }

 private:
  const std::shared_ptr<const PackedWeight> table_;
};

// Either argument may be undefined.
at::Tensor Scaled(const at::Tensor& vector, const at::Tensor& scale) {
  if (!vector.defined()) return vector;
  return (scale.defined() ? vector * scale : vector).contiguous();
}

}  // namespace

bool PackedLinear::Takes(const at::Tensor& weight, const at::Tensor& bias) {
  return weight.dim() == 2 && Panels::AreWorthMaking(weight) &&
         (!bias.defined() || (IsPlainFloat(bias) && bias.sizes() == at::IntArrayRef{weight.size(0)}));
}

PackedLinear::PackedLinear(Definition definition)
    : definition_(std::move(definition)),
      panels_(*definition_.weight),
      scale_(Scaled(definition_.scale, {})),
      bias_(Scaled(definition_.bias, definition_.scale)) {}

bool PackedLinear::Fits(const at::Tensor& input) const {
  return IsPlainFloat(input) && input.dim() > 0 && input.size(-1) == panels_.depth();
}

PackedLinear::Job PackedLinear::JobFor(const at::Tensor& input) const {
  at::DimVector sizes(input.sizes());
  sizes.back() = panels_.columns();
  at::Tensor output = NewFloats(sizes);
  const Destination to{output.mutable_data_ptr<float>(), panels_.columns(), FloatsOf(scale_), FloatsOf(bias_)};
  return {this, std::move(output), to};
}

void PackedLinear::RunJobs(c10::ArrayRef<Job> jobs, const at::Tensor& input) {
  const VectorKernels& kernels = *ChosenKernels();
  const c10::MaybeOwned<at::Tensor> dense = input.expect_contiguous();
  const Rows rows = DenseRows(FloatsOf(*dense), input.numel() / input.size(-1), input.size(-1));
  if (rows.count == 0) return;
  // Layers whose weights have the same blocks share their rounded inputs.
  c10::SmallVector<RoundedInputs, 1> rounded;
  const auto rounded_for = [&](const Panels& weight) {
    return std::ranges::find(rounded, weight.encoding().block, &RoundedInputs::block);
  };
  int64_t panels = 0;
  for (const Job& job : jobs) {
    const Panels& weight = job.layer->panels_;
    panels += weight.count();
    if (job.layer->definition_.rounds_inputs && rounded_for(weight) == rounded.end())
      rounded.emplace_back(rows, weight.encoding().block);
  }
  const int64_t depth = rounded.empty() ? rows.run_length : CeilDivide(rows.run_length, 3);
  ForEachPanelOfRows(rows.count, panels, depth, [&](int64_t panel, int64_t first, int64_t end) {
    const Job* job = jobs.begin();
    while (panel >= job->layer->panels_.count()) panel -= (job++)->layer->panels_.count();
    const Panels& weight = job->layer->panels_;
    job->layer->definition_.rounds_inputs
        ? kernels.multiply_integers(weight.Times(rounded_for(weight)->rows(), job->to), panel, first, end)
        : kernels.multiply(weight.Times(rows, job->to), panel, first, end);
  });
}

at::Tensor PackedLinear::Apply(const at::Tensor& input, const std::optional<at::Tensor>& other) {
  const auto& [weight, bias, scale, epilogue, rounds_inputs] = definition_;
  if (!Fits(input)) {
    const at::Tensor product = at::linear(input, weight->Unpack(), bias);
    return epilogue.Apply(scale.defined() ? product * scale : product, other);
  }
  Job job = JobFor(input);
  const bool fuses = !other || (IsPlainFloat(*other) && other->is_contiguous() && other->sizes() == job.output.sizes());
  if (fuses) job.to = epilogue.Into(job.to, other.value_or(at::Tensor()));
  RunJobs(job, input);
  return fuses ? std::move(job.output) : epilogue.Apply(std::move(job.output), other);
}

void PackedLinear::ApplyAll(c10::ArrayRef<PackedLinear*> layers, const at::Tensor& input, torch::jit::Stack& results) {
  if (!std::ranges::all_of(layers, [&](const PackedLinear* layer) { return layer->Fits(input); })) {
    for (PackedLinear* layer : layers) results.emplace_back(layer->Apply(input, std::nullopt));
    return;
  }
  c10::SmallVector<Job, 4> jobs;
  for (const PackedLinear* layer : layers) {
    Job& job = jobs.emplace_back(layer->JobFor(input));
    job.to = layer->definition_.epilogue.Into(job.to, {});
  }
  RunJobs(jobs, input);
  for (Job& job : jobs) results.emplace_back(std::move(job.output));
}

std::unique_ptr<Layer> PackedEmbedding(std::shared_ptr<const PackedWeight> table) {
  return std::make_unique<Embedding>(std::move(table));
}

}  // namespace ltn
