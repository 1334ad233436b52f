#include "engine/kernels/convolution.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/native/ConvUtils.h>

#include <utility>
#include <vector>

namespace ltn {
namespace {

constexpr const char* kConvolve = "mkldnn::_convolution_pointwise";

c10::OperatorHandle OneDnn(const char* name, const char* overload) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(name, overload);
}

// These operators have no C++ declarations, and boxed calls do not depend on their exact C++ types.
at::Tensor CallBoxed(const c10::OperatorHandle& handle, torch::jit::Stack stack) {
  handle.callBoxed(stack);
  return std::move(stack.back()).toTensor();
}

}  // namespace

bool PackedConvolution::Available() {
  // The layout and the gain were measured with x86's vector kernels only.
  return PanelWidth() > 0 && at::hasMKLDNN() && c10::Dispatcher::singleton().findSchema({kConvolve, "binary"});
}

PackedConvolution::PackedConvolution(Definition definition, Epilogue epilogue)
    : definition_(std::move(definition)), epilogue_(epilogue) {}

at::Tensor PackedConvolution::ScaledWeight() const {
  return definition_.scale ? definition_.weight * definition_.scale->view({-1, 1, 1, 1}) : definition_.weight;
}

// The best layout depends on the image's size, so the first call packs. It does so for one image: where a larger input
// wants another layout, oneDNN converts on each call, which then matters less.
const at::Tensor& PackedConvolution::PackedWeight(at::IntArrayRef input_sizes) {
  static const auto reorder = OneDnn("mkldnn::_reorder_convolution_weight", "");
  const std::lock_guard lock(packing_);
  if (packed_.defined()) return packed_;
  const std::vector<int64_t> one_image{1, input_sizes[1], input_sizes[2], input_sizes[3]};
  const Definition& d = definition_;
  packed_ = CallBoxed(reorder, {ScaledWeight(), d.padding, d.stride, d.dilation, d.groups, one_image});
  return packed_;
}

at::Tensor PackedConvolution::Convolve(const at::Tensor& input, const at::Tensor* residual) {
  static const auto plain = OneDnn(kConvolve, "");
  static const auto adding = OneDnn(kConvolve, "binary");
  const Definition& d = definition_;
  const at::Tensor& weight = PackedWeight(input.sizes());
  const at::Tensor image = input.contiguous(at::MemoryFormat::ChannelsLast);
  const c10::List<std::optional<at::Scalar>> no_scalars;
  const c10::IValue none;
  if (residual == nullptr) {
    return CallBoxed(plain,
                     {image, weight, d.bias, d.padding, d.stride, d.dilation, d.groups, "none", no_scalars, none});
  }
  return CallBoxed(adding, {image, residual->contiguous(at::MemoryFormat::ChannelsLast), weight, d.bias, d.padding,
                            d.stride, d.dilation, d.groups, "add", none, none, no_scalars, none});
}

at::Tensor PackedConvolution::Run(const at::Tensor& input, const std::optional<at::Tensor>& residual) {
  const Definition& d = definition_;
  bool fits =
      IsPlainFloat(input) && input.dim() == 4 && input.numel() > 0 && input.size(1) == d.weight.size(1) * d.groups;
  for (int axis = 0; fits && axis < 2; ++axis) {
    fits = input.size(axis + 2) + 2 * d.padding[axis] > d.dilation[axis] * (d.weight.size(axis + 2) - 1);
  }
  if (!fits) {
    return epilogue_.Apply(at::conv2d(input, ScaledWeight(), d.bias, d.stride, d.padding, d.dilation, d.groups),
                           residual);
  }
  const auto sizes = at::native::conv_output_size(input.sizes(), d.weight.sizes(), d.padding, d.stride, d.dilation);
  const bool adds = residual && IsPlainFloat(*residual) && residual->sizes() == at::IntArrayRef(sizes);
  if (residual && !adds) return epilogue_.Apply(Convolve(input, nullptr).contiguous(format_), residual);
  // oneDNN's fused ReLU turns NaN into 0, which would hide a bad input behind a plausible answer.
  return epilogue_.Apply(Convolve(input, adds ? &*residual : nullptr), std::nullopt).contiguous(format_);
}

}  // namespace ltn
