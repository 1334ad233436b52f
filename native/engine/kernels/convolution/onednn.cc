#include <ATen/Version.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "engine/kernels/convolution/methods.h"

namespace ltn {
namespace {

constexpr const char* kConvolve = "mkldnn::_convolution_pointwise";

// These operators have no C++ declarations, and boxed calls do not depend on their exact C++ types.
at::Tensor CallBoxed(const char* name, torch::jit::Stack stack) {
  c10::Dispatcher::singleton().findSchemaOrThrow(name, "").callBoxed(stack);
  return std::move(stack.back()).toTensor();
}

// oneDNN's channels-last kernels can crash on an output that only padding contributes to.
bool EveryWindowMeetsInput(int64_t size, const WindowAxis& axis) {
  const int64_t reach = axis.dilation * (axis.size - 1);
  if (axis.padding > reach) return false;
  // A dilated window can miss an input that is narrower than the dilation.
  for (int64_t start = -axis.padding; size < axis.dilation && start + reach < size + axis.padding;
       start += axis.stride) {
    if ((start % axis.dilation + axis.dilation) % axis.dilation >= size) return false;
  }
  return true;
}

class OneDnn : public ConvolutionMethod {
 public:
  OneDnn(const at::Tensor& weight, const Window& window, int64_t groups)
      : weight_(weight), window_(window), groups_(groups) {}

  at::Tensor Weight() const override { return weight_; }

  bool Takes(const at::Tensor& images) const override {
    // oneDNN's AVX-512 kernels compute a one-column output wrongly if the horizontal stride is above 1.
    if (window_.across.stride > 1 && OutputSize(images.size(3), window_.across) == 1) return false;
    return EveryWindowMeetsInput(images.size(2), window_.down) && EveryWindowMeetsInput(images.size(3), window_.across);
  }

  // oneDNN's fused ReLU turns NaN into 0, which would hide a bad input. So oneDNN only convolves, and our kernel
  // applies the epilogue.
  void Run(const at::Tensor& images, const Destination& to) override {
    const auto both = [&](int64_t WindowAxis::* part) { return std::vector{window_.down.*part, window_.across.*part}; };
    const auto padding = both(&WindowAxis::padding), stride = both(&WindowAxis::stride),
               dilation = both(&WindowAxis::dilation);
    // The best weight layout depends on the image size. If a later size prefers another, oneDNN converts on each call.
    std::call_once(packing_, [&] {
      const std::vector<int64_t> one_image{1, images.size(1), images.size(2), images.size(3)};
      packed_ =
          CallBoxed("mkldnn::_reorder_convolution_weight", {weight_, padding, stride, dilation, groups_, one_image});
    });
    const c10::IValue none;
    const at::Tensor sums =
        ToChannelsLast(CallBoxed(kConvolve, {images, packed_, none, padding, stride, dilation, groups_, "none",
                                             c10::List<std::optional<at::Scalar>>(), none}));
    const int64_t channels = sums.size(1), width = sums.size(3);
    ParallelForEach(sums.size(0) * sums.size(2), width * channels * kWorkOfNumber, [&](int64_t line) {
      ChosenKernels()->finish(FloatsOf(sums) + line * width * channels, channels, width, channels, line * width, 0, to);
    });
  }

 private:
  const at::Tensor weight_;
  const Window window_;
  const int64_t groups_;
  std::once_flag packing_;
  at::Tensor packed_;
};

}  // namespace

std::unique_ptr<ConvolutionMethod> OneDnnConvolution(const at::Tensor& weight, const Window& window, int64_t groups) {
  // The layout and the gain were measured with x86's vector kernels only.
  const bool is_there = at::get_cpu_capability().starts_with("AVX") && at::hasMKLDNN() &&
                        c10::Dispatcher::singleton().findSchema({kConvolve, ""});
  return is_there ? std::make_unique<OneDnn>(weight, window, groups) : nullptr;
}

}  // namespace ltn
