// The algorithms for a 2-D convolution. All take images of any layout, and write channels-last ones.
#pragma once

#include <atomic>
#include <memory>

#include "engine/kernels/convolution/images.h"
#include "engine/kernels/gemm/packed_weight.h"

namespace ltn {

class ConvolutionMethod {
 public:
  virtual ~ConvolutionMethod() = default;
  // Each row of the destination is one output pixel. The caller has checked the channels, and that the window fits.
  virtual void Run(const at::Tensor& images, Sides sides, const Destination& to) = 0;
  // The original weight, for inputs that fall back to LibTorch.
  virtual at::Tensor Weight() const = 0;

  // The two parts of Bands. Each is null for a convolution of another kind.
  virtual const Panels* PointwiseWeight() const { return nullptr; }
  virtual const NarrowGroups* DepthwiseLayer() const { return nullptr; }
};

// A matrix product whose rows are the windows, read in place with no im2col copy. The weight is channels-last.
std::unique_ptr<ConvolutionMethod> DirectConvolution(std::shared_ptr<const PackedWeight> weight, const Window& window,
                                                     int64_t groups);

// For groups that are too narrow for a matrix product, as a depthwise convolution's are.
bool SuitsNarrowGroups(const at::Tensor& weight, int64_t groups);
std::unique_ptr<ConvolutionMethod> NarrowGroupConvolution(const at::Tensor& weight, const Window& window,
                                                          int64_t groups);

// The bytes that a model method's layers may still spend on Winograd weights, which are four times the original size.
using WinogradBudget = std::shared_ptr<std::atomic<int64_t>>;

// For a 3 x 3 window with stride and dilation 1, in a quarter of the multiplications. Takes the same weight as
// DirectConvolution, and falls back to it for small images, for tiles with outliers, and once the budget is spent.
std::unique_ptr<ConvolutionMethod> WinogradConvolution(std::shared_ptr<const PackedWeight> weight, const Window& window,
                                                       WinogradBudget budget);

// For a transposed convolution of one group. The weight's columns are [window y, window x, output channel].
std::unique_ptr<ConvolutionMethod> TransposedConvolution(std::shared_ptr<const PackedWeight> weight,
                                                         const Window& window);

}  // namespace ltn
