#pragma once

#include <memory>
#include <optional>

#include "engine/kernels/convolution/methods.h"
#include "engine/kernels/layer.h"

namespace ltn {

// A 1-D or 2-D convolution on packed weights and channels-last activations.
class PackedConvolution : public Layer {
 public:
  struct Definition {
    // Always 4-D. The weight of a 1-D convolution has a height of 1.
    at::Tensor weight;
    bool is_1d = false;
    Window window;
    int64_t groups = 1;
    // `scale` is a folded batch norm's factor for each output channel, and is already applied to `bias`. Either may be
    // undefined.
    at::Tensor scale;
    at::Tensor bias;
    // The result must have exactly the strides that LibTorch would give it, because the model can observe them.
    bool keeps_strides = false;
  };

  // Returns null for a convolution that is best left to LibTorch.
  static std::unique_ptr<ConvolutionMethod> MethodFor(const Definition& definition, const WinogradBudget& budget);

  PackedConvolution(Definition definition, std::unique_ptr<ConvolutionMethod> method, Epilogue epilogue);

  // Makes the layer return channels-last results, which saves a copy. Returns false if the strides must be kept.
  bool LeaveChannelsLast() { return leaves_channels_last_ = !definition_.keeps_strides; }

  Independence IndependentParts() const override { return {Independence::kSamples, true, definition_.is_1d ? 3 : 4}; }
  at::Tensor Apply(const at::Tensor& input, const std::optional<at::Tensor>& other) override;

 private:
  bool Fits(const at::Tensor& images) const;
  at::Tensor ByLibTorch(const at::Tensor& input) const;

  // The weight is cleared here, because `method_` holds it.
  Definition definition_;
  const int64_t input_channels_;
  const int64_t output_channels_;
  const std::unique_ptr<ConvolutionMethod> method_;
  const Epilogue epilogue_;
  bool leaves_channels_last_ = false;
};

// max_pool2d without dilation, ceil_mode or indices. Inputs that are not channels-last go to LibTorch.
std::unique_ptr<Layer> MaxPooling(const Window& window);

}  // namespace ltn
