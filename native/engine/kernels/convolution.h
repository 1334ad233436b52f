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
    // For a 1-D convolution, with a height of 1.
    at::Tensor weight;
    bool is_1d = false;
    Window window;
    int64_t groups = 1;
    // One factor for each output channel, from a batch norm. `bias` already includes it. Either may be undefined.
    at::Tensor scale;
    at::Tensor bias;
    // The result must have the very strides that LibTorch would give it.
    bool keeps_strides = false;
  };

  // Null for the layers that are left to LibTorch.
  static std::unique_ptr<ConvolutionMethod> MethodFor(const Definition& definition, const WinogradBudget& budget);

  PackedConvolution(Definition definition, std::unique_ptr<ConvolutionMethod> method, Epilogue epilogue);

  // Skips the copy into the usual layout. False where the strides must be kept.
  bool LeaveChannelsLast() { return leaves_channels_last_ = !definition_.keeps_strides; }

  Independence IndependentParts() const override { return {Independence::kSamples, true, definition_.is_1d ? 3 : 4}; }
  at::Tensor Apply(const at::Tensor& input, const std::optional<at::Tensor>& other) override;

 private:
  bool Fits(const at::Tensor& images) const;
  at::Tensor ByLibTorch(const at::Tensor& input) const;

  // Without its weight, which is the method's.
  Definition definition_;
  const int64_t input_channels_;
  const int64_t output_channels_;
  const std::unique_ptr<ConvolutionMethod> method_;
  const Epilogue epilogue_;
  bool leaves_channels_last_ = false;
};

// max_pool2d without dilation or ceil_mode. It computes channels-last images itself, and no indices.
std::unique_ptr<Layer> MaxPooling(const Window& window);

}  // namespace ltn
