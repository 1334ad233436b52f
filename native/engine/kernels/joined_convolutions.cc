#include "engine/kernels/joined_convolutions.h"

#include <utility>

#include "engine/kernels/registry.h"

namespace ltn {
namespace {

PackedConvolution* ConvolutionIn(const at::Tensor& owner) {
  return owner.defined() ? static_cast<PackedConvolution*>(OwnedBy(owner)) : nullptr;
}

class InBands : public Layer {
 public:
  InBands(at::Tensor first, at::Tensor second) : first_(std::move(first)), second_(std::move(second)) {}

  Independence IndependentParts() const override { return ConvolutionIn(first_)->IndependentParts(); }

  at::Tensor Apply(const at::Tensor& input, at::Tensor) override {
    return ConvolutionIn(first_)->ApplyInBands(input, *ConvolutionIn(second_));
  }

 private:
  const at::Tensor first_;
  const at::Tensor second_;
};

class Joined : public Kernel {
 public:
  Joined(std::vector<at::Tensor> parts, int64_t rank) : parts_(std::move(parts)), rank_(rank) {}

  Independence IndependentParts() const override { return {Independence::kSamples, true, rank_}; }
  // Without a batch axis, axis 1 is not the channels.
  bool KeepsSamplesApart(c10::ArrayRef<c10::IValue>, int64_t rank) const override { return rank == rank_; }
  bool LaunchesAllWork() const override { return true; }

  void Run(torch::jit::Stack& stack, size_t count) override {
    std::vector<at::Tensor> inputs;
    for (const c10::IValue& each : torch::jit::last(stack, count))
      inputs.push_back(each.isNone() ? at::Tensor() : each.toTensor());
    torch::jit::drop(stack, count);
    at::Tensor result = Write(inputs);
    stack.emplace_back(result.defined() ? std::move(result) : ApplyAndJoin(inputs));
  }

 private:
  PackedConvolution* LayerAt(size_t part) const { return ConvolutionIn(parts_[part]); }

  at::Tensor Write(const std::vector<at::Tensor>& inputs) const {
    at::DimVector whole, starts{0};
    for (size_t part = 0; part < parts_.size(); ++part) {
      const at::Tensor& input = inputs[2 * part];
      if (!HasFloats(input) || input.dim() != rank_ || input.size(1) > INT32_MAX) return {};
      auto sizes = LayerAt(part) ? LayerAt(part)->SizesFor(input, inputs[2 * part + 1]) : at::DimVector(input.sizes());
      if (!sizes) return {};
      starts.push_back(starts.back() + std::exchange((*sizes)[1], 0));
      if (part > 0 && *sizes != whole) return {};
      whole = *sizes;
    }
    whole[1] = starts.back();
    at::Tensor result = NewFloats(whole, ChannelsLast(rank_));
    Copies copies;
    for (size_t part = 0; part < parts_.size(); ++part) {
      const View to = View(result).Narrowed(1, starts[part], starts[part + 1] - starts[part]);
      LayerAt(part) ? LayerAt(part)->Write(inputs[2 * part], inputs[2 * part + 1], to.data, whole[1])
                    : copies.Add(to, View(inputs[2 * part]));
    }
    std::move(copies).Run();
    return result;
  }

  at::Tensor ApplyAndJoin(const std::vector<at::Tensor>& inputs) const {
    std::vector<at::Tensor> results;
    for (size_t part = 0; part < parts_.size(); ++part)
      results.push_back(LayerAt(part) ? LayerAt(part)->Apply(inputs[2 * part], inputs[2 * part + 1])
                                      : inputs[2 * part]);
    return at::cat(results, 1);
  }

  const std::vector<at::Tensor> parts_;
  const int64_t rank_;
};

}  // namespace

std::unique_ptr<Kernel> JoinedConvolutions(std::vector<at::Tensor> parts, int64_t rank) {
  return std::make_unique<Joined>(std::move(parts), rank);
}

std::unique_ptr<Layer> ConvolutionsInBands(at::Tensor first, at::Tensor second) {
  return std::make_unique<InBands>(std::move(first), std::move(second));
}

}  // namespace ltn
