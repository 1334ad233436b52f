// The algorithms for a 2-D convolution. All take and return channels-last images.
#pragma once

#include <atomic>
#include <memory>

#include "engine/kernels/convolution/images.h"
#include "engine/kernels/gemm/packed_weight.h"

namespace ltn {

class ConvolutionMethod {
 public:
  virtual ~ConvolutionMethod() = default;
  // Any further condition on the input. The caller checks the channel count and that the window fits.
  virtual bool Takes(const at::Tensor&) const { return true; }
  // Each row of the destination is one output pixel.
  virtual void Run(const at::Tensor& images, const Destination& to) = 0;
  // The original weight, for inputs that fall back to LibTorch.
  virtual at::Tensor Weight() const = 0;
};

// A matrix product whose rows are the windows, read in place with no im2col copy. The weight is channels-last.
std::unique_ptr<ConvolutionMethod> DirectConvolution(std::shared_ptr<const PackedWeight> weight, const Window& window,
                                                     int64_t groups);

// For a convolution with one input channel and one output channel in each group.
std::unique_ptr<ConvolutionMethod> DepthwiseConvolution(const at::Tensor& weight, const Window& window);

// The bytes that a model method's layers may still spend on Winograd weights, which are four times the original size.
using WinogradBudget = std::shared_ptr<std::atomic<int64_t>>;

// For a 3 x 3 window with stride and dilation 1, in a quarter of the multiplications. Takes the same weight as
// DirectConvolution, and falls back to it for small images, for tiles with outliers, and once the budget is spent.
std::unique_ptr<ConvolutionMethod> WinogradConvolution(std::shared_ptr<const PackedWeight> weight, const Window& window,
                                                       WinogradBudget budget);

// For groups that are too narrow to fill a vector. Null where LibTorch has no oneDNN.
std::unique_ptr<ConvolutionMethod> OneDnnConvolution(const at::Tensor& weight, const Window& window, int64_t groups);

}  // namespace ltn
