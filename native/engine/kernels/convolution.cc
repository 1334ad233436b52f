#include "engine/kernels/convolution.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "engine/kernels/gemm/packed_weight.h"

namespace ltn {
namespace {

// With fewer channels, Winograd's transforms cost more than they save.
constexpr int64_t kMinWinogradChannels = 32;

bool IsDense3x3(const Window& window) {
  const auto is_dense = [](const WindowAxis& axis) { return axis.size == 3 && axis.stride == 1 && axis.dilation == 1; };
  return is_dense(window.down) && is_dense(window.across);
}

bool HasRoomFor(const at::Tensor& images, const Window& window) {
  return IsPlainFloat(images) && images.dim() == 4 && images.numel() > 0 &&
         OutputSize(images.size(2), window.down) > 0 && OutputSize(images.size(3), window.across) > 0;
}

at::Tensor NewOutput(const at::Tensor& images, int64_t channels, const Window& window) {
  return NewChannelsLast(images.size(0), channels, OutputSize(images.size(2), window.down),
                         OutputSize(images.size(3), window.across));
}

class MaxPool : public Layer {
 public:
  explicit MaxPool(const Window& window) : window_(window) {}

  Independence IndependentParts() const override { return {Independence::kSamples}; }

  at::Tensor Apply(const at::Tensor& images, const std::optional<at::Tensor>&) override {
    const auto [down, across] = window_;
    if (!HasRoomFor(images, window_) || !LooksChannelsLast(images) ||
        !images.is_contiguous(at::MemoryFormat::ChannelsLast)) {
      return at::max_pool2d(images, {down.size, across.size}, {down.stride, across.stride},
                            {down.padding, across.padding});
    }
    at::Tensor output = NewOutput(images, images.size(1), window_);
    const int64_t height = output.size(2), line = output.size(3) * output.size(1);
    ParallelForEach(images.size(0) * height, line * down.size * across.size * 2, [&](int64_t index) {
      ChosenKernels()->max_pool(ImageAt(images, index / height), window_, index % height, output.size(3),
                                output.mutable_data_ptr<float>() + index * line);
    });
    return output;
  }

 private:
  const Window window_;
};

}  // namespace

std::unique_ptr<ConvolutionMethod> PackedConvolution::MethodFor(const Definition& d, const WinogradBudget& budget) {
  if (d.keeps_strides && LooksChannelsLast(d.weight)) return nullptr;
  const int64_t outputs = d.weight.size(0) / d.groups, inputs = d.weight.size(1);
  const bool is_depthwise = d.groups > 1 && outputs == 1 && inputs == 1;
  if (is_depthwise || !Panels::AreWorthMaking(d.weight, d.groups) ||
      (d.groups > 1 && 2 * outputs < ChosenKernels()->lanes)) {
    Restore(d.weight);
    return is_depthwise ? DepthwiseConvolution(d.weight, d.window) : OneDnnConvolution(d.weight, d.window, d.groups);
  }
  const auto packed = PackedWeight::Of(d.weight.permute({0, 2, 3, 1}), {d.groups});
  const bool suits_winograd =
      d.groups == 1 && IsDense3x3(d.window) && std::min(inputs, outputs) >= kMinWinogradChannels;
  return suits_winograd ? WinogradConvolution(packed, d.window, budget) : DirectConvolution(packed, d.window, d.groups);
}

PackedConvolution::PackedConvolution(Definition definition, std::unique_ptr<ConvolutionMethod> method,
                                     Epilogue epilogue)
    : definition_(std::move(definition)),
      input_channels_(definition_.weight.size(1) * definition_.groups),
      output_channels_(definition_.weight.size(0)),
      method_(std::move(method)),
      epilogue_(epilogue) {
  definition_.weight.reset();
}

bool PackedConvolution::Fits(const at::Tensor& images) const {
  const Definition& d = definition_;
  return HasRoomFor(images, d.window) && images.size(1) == input_channels_ && method_->Takes(images) &&
         !(d.keeps_strides && !d.is_1d && LooksChannelsLast(images));
}

// LibTorch's channels-last kernels can crash on wide padding, so the input is made row-major unless the model can
// observe the strides.
at::Tensor PackedConvolution::ByLibTorch(const at::Tensor& input) const {
  const Definition& d = definition_;
  const auto [down, across] = d.window;
  const at::Tensor weight =
      ToRowMajor(d.scale.defined() ? method_->Weight() * d.scale.view({-1, 1, 1, 1}) : method_->Weight());
  if (d.is_1d)
    return at::conv1d(input, weight.squeeze(2), d.bias, across.stride, across.padding, across.dilation, d.groups);
  return at::conv2d(d.keeps_strides ? input : ToRowMajor(input), weight, d.bias, {down.stride, across.stride},
                    {down.padding, across.padding}, {down.dilation, across.dilation}, d.groups);
}

at::Tensor PackedConvolution::Apply(const at::Tensor& input, const std::optional<at::Tensor>& other) {
  const Definition& d = definition_;
  const auto as_images = [&](const at::Tensor& tensor) {
    return !d.is_1d ? tensor : IsPlainFloat(tensor) && tensor.dim() == 3 ? tensor.unsqueeze(2) : at::Tensor();
  };
  const auto laid_out = [&](const at::Tensor& result) { return leaves_channels_last_ ? result : ToRowMajor(result); };
  const at::Tensor images = as_images(input);
  if (!Fits(images)) return d.keeps_strides ? ByLibTorch(input) : laid_out(epilogue_.Apply(ByLibTorch(input), other));

  at::Tensor output = NewOutput(images, output_channels_, d.window);
  at::Tensor second = other ? as_images(*other) : at::Tensor();
  const bool fuses = !other || (IsPlainFloat(second) && second.sizes() == output.sizes());
  if (other && fuses) second = ToChannelsLast(second);
  const Destination to{output.mutable_data_ptr<float>(), output_channels_, FloatsOf(d.scale), FloatsOf(d.bias)};
  method_->Run(ToChannelsLast(images), fuses ? epilogue_.Into(to, second) : to);
  output = laid_out(output);
  // Also give the axes of size 1 the strides that LibTorch would.
  if (d.keeps_strides) output.unsafeGetTensorImpl()->empty_tensor_restride(at::MemoryFormat::Contiguous);
  if (d.is_1d) output = output.squeeze(2);
  return fuses ? output : laid_out(epilogue_.Apply(output, other));
}

std::unique_ptr<Layer> MaxPooling(const Window& window) { return std::make_unique<MaxPool>(window); }

}  // namespace ltn
