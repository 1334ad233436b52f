#include <memory>

#include "engine/kernels/convolution/methods.h"
#include "engine/kernels/gemm/multiply.h"

namespace ltn {
namespace {

class Depthwise : public ConvolutionMethod {
 public:
  Depthwise(const at::Tensor& weight, const Window& window)
      : taps_(weight.permute({2, 3, 1, 0}).contiguous()), window_(window) {}

  at::Tensor Weight() const override { return taps_.permute({3, 2, 0, 1}); }

  void Run(const at::Tensor& images, const Destination& to) override {
    const int64_t height = OutputSize(images.size(2), window_.down), width = OutputSize(images.size(3), window_.across);
    ParallelForEach(images.size(0) * height, width * (2 * taps_.numel() + kWorkOfNumber * images.size(1)),
                    [&](int64_t index) {
                      const int64_t image = index / height;
                      ChosenKernels()->depthwise(ImageAt(images, image), window_, FloatsOf(taps_), index % height,
                                                 width, Shifted(to, image * height * width, 0));
                    });
  }

 private:
  const at::Tensor taps_;
  const Window window_;
};

}  // namespace

std::unique_ptr<ConvolutionMethod> DepthwiseConvolution(const at::Tensor& weight, const Window& window) {
  return std::make_unique<Depthwise>(weight, window);
}

}  // namespace ltn
