#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/kernels/convolution/methods.h"
#include "engine/kernels/layer.h"

namespace ltn {

// A 1-D or 2-D convolution on packed weights. Its result is channels-last.
class PackedConvolution : public Layer {
 public:
  struct Definition {
    // Always 4-D. The weight of a 1-D convolution has a height of 1.
    at::Tensor weight;
    bool is_1d = false;
    bool is_transposed = false;
    // For a transposed convolution, the padding is what each end of the result loses.
    Window window;
    // Only for a VolumeConvolution.
    std::optional<WindowAxis> depth;
    int64_t groups = 1;
    // May be undefined.
    at::Tensor bias;
    // The result must have exactly the strides that LibTorch would give it, because the model can observe them.
    bool keeps_strides = false;

    int64_t inputs() const { return is_transposed ? weight.size(0) : weight.size(1) * groups; }
    int64_t outputs() const { return weight.size(is_transposed ? 1 : 0); }
  };

  // Returns null for a convolution that is best left to LibTorch.
  static std::unique_ptr<ConvolutionMethod> MethodFor(const Definition& definition, const WinogradBudget& budget);

  PackedConvolution(Definition definition, std::unique_ptr<ConvolutionMethod> method, Epilogue epilogue);

  Independence IndependentParts() const override { return {Independence::kSamples, true, rank()}; }
  at::Tensor Apply(const at::Tensor& input, at::Tensor other) override;

  int64_t rank() const { return definition_.is_1d ? 3 : 4; }
  bool keeps_strides() const { return definition_.keeps_strides; }

  // The sizes of the result, if Write can compute it.
  std::optional<at::DimVector> SizesFor(const at::Tensor& input, const at::Tensor& other) const;
  // Writes the result's pixels `stride` apart.
  void Write(const at::Tensor& input, const at::Tensor& other, float* output, int64_t stride) const;

  // Whether this layer and `next`, which reads its result, may run in Bands. Neither may have another tensor.
  bool MayRunInBandsWith(const PackedConvolution& next) const;
  // Applies this layer and then `next`.
  at::Tensor ApplyInBands(const at::Tensor& input, PackedConvolution& next);

 private:
  at::Tensor AsImages(const at::Tensor& tensor) const { return definition_.is_1d ? tensor.unsqueeze(2) : tensor; }
  Sides SidesFor(const at::Tensor& images) const;
  at::Tensor ByLibTorch(const at::Tensor& input) const;

  const int64_t input_channels_;
  const int64_t output_channels_;
  // The weight is cleared here, because `method_` holds it.
  Definition definition_;
  const std::unique_ptr<ConvolutionMethod> method_;
  const Epilogue epilogue_;
};

}  // namespace ltn
