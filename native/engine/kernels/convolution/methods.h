// The ways to compute a 2-D convolution. Each takes and gives images with their channels last.
#pragma once

#include <atomic>
#include <memory>

#include "engine/kernels/convolution/images.h"
#include "engine/kernels/gemm/panels.h"

namespace ltn {

class ConvolutionMethod {
 public:
  virtual ~ConvolutionMethod() = default;
  // Beyond having the right channels, and room for the window.
  virtual bool Takes(const at::Tensor&) const { return true; }
  // A row of the destination is a pixel.
  virtual void Run(const at::Tensor& images, const Destination& to) = 0;
  // For the inputs that are left to LibTorch.
  virtual at::Tensor Weight() const = 0;
};

// A matrix product whose rows are the windows, which are read where they lie. The weight has its channels last.
std::unique_ptr<ConvolutionMethod> DirectConvolution(std::shared_ptr<const PackedWeight> weight, const Window& window,
                                                     int64_t groups);

// For as many groups as there are channels, on both sides.
std::unique_ptr<ConvolutionMethod> DepthwiseConvolution(const at::Tensor& weight, const Window& window);

// The bytes that a method's layers may still spend on Winograd's weights, which are four times as large.
using WinogradBudget = std::shared_ptr<std::atomic<int64_t>>;

// For a dense 3 x 3 window with a stride of 1, in a quarter of the multiplications. It takes the same weight, and
// is direct for small images, for tiles with outliers, and once the budget has run out.
std::unique_ptr<ConvolutionMethod> WinogradConvolution(std::shared_ptr<const PackedWeight> weight, const Window& window,
                                                       WinogradBudget budget);

// For groups that are too narrow to fill a vector. Null where LibTorch has no oneDNN.
std::unique_ptr<ConvolutionMethod> OneDnnConvolution(const at::Tensor& weight, const Window& window, int64_t groups);

}  // namespace ltn
