#include "engine/kernels/convolution.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "engine/kernels/convolution/bands.h"
#include "engine/kernels/gemm/packed_weight.h"

namespace ltn {
namespace {

// With fewer channels, Winograd's transforms cost more than they save.
constexpr int64_t kMinWinogradChannels = 16;

bool IsDense3x3(const Window& window) {
  const auto is_dense = [](const WindowAxis& axis) { return axis.size == 3 && axis.stride == 1 && axis.dilation == 1; };
  return is_dense(window.down) && is_dense(window.across);
}

}  // namespace

std::unique_ptr<ConvolutionMethod> PackedConvolution::MethodFor(const Definition& d, const WinogradBudget& budget) {
  if (d.keeps_strides && LooksChannelsLast(d.weight)) return nullptr;
  if (d.is_transposed) {
    if (d.groups > 1) return nullptr;
    return TransposedConvolution(PackedWeight::Of(d.weight.permute({2, 3, 1, 0}), {.column_axes = 3}), d.window);
  }
  if (SuitsNarrowGroups(d.weight, d.groups)) {
    Restore(d.weight);
    return NarrowGroupConvolution(d.weight, d.window, d.groups);
  }
  if (!Panels::AreWorthMaking(d.weight, d.groups)) return nullptr;
  const auto packed = PackedWeight::Of(d.weight.permute({0, 2, 3, 1}), {d.groups});
  const bool suits_winograd =
      d.groups == 1 && IsDense3x3(d.window) && std::min(d.inputs(), d.outputs()) >= kMinWinogradChannels;
  return suits_winograd ? WinogradConvolution(packed, d.window, budget) : DirectConvolution(packed, d.window, d.groups);
}

PackedConvolution::PackedConvolution(Definition definition, std::unique_ptr<ConvolutionMethod> method,
                                     Epilogue epilogue)
    : input_channels_(definition.inputs()),
      output_channels_(definition.outputs()),
      definition_(std::move(definition)),
      method_(std::move(method)),
      epilogue_(std::move(epilogue)) {
  definition_.weight.reset();
}

Sides PackedConvolution::SidesFor(const at::Tensor& images) const {
  const Window& window = definition_.window;
  const auto spread = [](int64_t size, const WindowAxis& axis) {
    return (size - 1) * axis.stride + axis.dilation * (axis.size - 1) + 1 - axis.padding - axis.padding_after;
  };
  return definition_.is_transposed ? Sides{spread(images.size(2), window.down), spread(images.size(3), window.across)}
                                   : SidesAfter(images, window);
}

std::optional<at::DimVector> PackedConvolution::SizesFor(const at::Tensor& input, const at::Tensor& other) const {
  const Definition& d = definition_;
  if (!HasFloats(input) || input.dim() != rank() || input.size(1) != input_channels_ ||
      std::ranges::max(input.sizes()) > INT32_MAX || (d.keeps_strides && LooksChannelsLast(input)))
    return std::nullopt;
  const auto [height, width] = SidesFor(AsImages(input));
  at::DimVector sizes{input.size(0), output_channels_, height, width};
  if (d.is_1d) sizes.erase(sizes.begin() + 2);
  const bool fits =
      height > 0 && width > 0 && (!other.defined() || (IsPlainFloat(other) && other.sizes() == at::IntArrayRef(sizes)));
  return fits ? std::optional(sizes) : std::nullopt;
}

void PackedConvolution::Write(const at::Tensor& input, const at::Tensor& other, float* output, int64_t stride) const {
  const at::Tensor images = AsImages(input);
  const StridedMatrix second = other.defined() ? AsMatrix(other, ChannelsLast(rank())) : StridedMatrix();
  method_->Run(images, SidesFor(images), epilogue_.Into(output, stride, second));
}

// LibTorch's channels-last kernels can crash on wide padding, so the input is made row-major unless the model can
// observe the strides.
at::Tensor PackedConvolution::ByLibTorch(const at::Tensor& input) const {
  const Definition& d = definition_;
  const auto each = [&](const auto& field) {
    return d.is_1d ? at::DimVector{std::invoke(field, d.window.across)}
                   : at::DimVector{std::invoke(field, d.window.down), std::invoke(field, d.window.across)};
  };
  const at::Tensor weight = ToRowMajor(d.is_1d ? method_->Weight().squeeze(2) : method_->Weight());
  const at::DimVector stride = each(&WindowAxis::stride), padding = each(&WindowAxis::padding),
                      dilation = each(&WindowAxis::dilation);
  at::Tensor x = d.keeps_strides ? input : ToRowMajor(input);
  if (!d.is_transposed) {
    // LibTorch's own padding is the same at both ends.
    const auto least = [](const WindowAxis& axis) { return std::min(axis.padding, axis.padding_after); };
    at::DimVector widths;
    for (const WindowAxis& axis : {d.window.across, d.window.down})
      widths.append({axis.padding - least(axis), axis.padding_after - least(axis)});
    if (std::ranges::max(widths) > 0) x = at::constant_pad_nd(x, widths);
    return d.is_1d ? at::conv1d(x, weight, d.bias, stride, each(least), dilation, d.groups)
                   : at::conv2d(x, weight, d.bias, stride, each(least), dilation, d.groups);
  }
  const at::DimVector more = each([](const WindowAxis& axis) { return axis.padding - axis.padding_after; });
  return d.is_1d ? at::conv_transpose1d(x, weight, d.bias, stride, padding, more, 1, dilation)
                 : at::conv_transpose2d(x, weight, d.bias, stride, padding, more, 1, dilation);
}

at::Tensor PackedConvolution::Apply(const at::Tensor& input, at::Tensor other) {
  const std::optional<at::DimVector> sizes = SizesFor(input, {});
  if (!sizes) return epilogue_.Apply(ByLibTorch(input), std::move(other));
  at::Tensor output = NewFloats(*sizes, ChannelsLast(rank()));
  if (other.defined() && !SizesFor(input, other)) {
    const at::Tensor images = AsImages(input);
    method_->Run(images, SidesFor(images),
                 {output.mutable_data_ptr<float>(), output_channels_, nullptr, FloatsOf(definition_.bias)});
    return epilogue_.Apply(std::move(output), std::move(other));
  }
  Write(input, other, output.mutable_data_ptr<float>(), output_channels_);
  return definition_.keeps_strides ? Copied(output, RowMajor(rank())) : output;
}

bool PackedConvolution::MayRunInBandsWith(const PackedConvolution& next) const {
  return method_->PointwiseWeight() && next.method_->DepthwiseLayer() && rank() == 4 && next.rank() == 4 &&
         output_channels_ == next.input_channels_ && !keeps_strides() && !next.keeps_strides();
}

at::Tensor PackedConvolution::ApplyInBands(const at::Tensor& input, PackedConvolution& next) {
  // The image between the layers has the input's sides.
  const Sides sides = SizesFor(input, {}) ? next.SidesFor(input) : Sides();
  if (sides.height > 0 && sides.width > 0) {
    const Bands bands(*method_->PointwiseWeight(), *next.method_->DepthwiseLayer(), input, sides);
    if (bands.AreWorthRunning()) {
      at::Tensor output = NewFloats({input.size(0), output_channels_, sides.height, sides.width}, ChannelsLast(4));
      bands.Run(input, epilogue_.Into(nullptr, 0, {}),
                next.epilogue_.Into(output.mutable_data_ptr<float>(), output_channels_, {}));
      return output;
    }
  }
  return next.Apply(Apply(input, {}), {});
}

}  // namespace ltn
