#include "engine/kernels/convolution.h"

#include <ATen/Version.h>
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

// conv2d lays its result out row by row unless the input or the weight looks channels-last.
bool LooksChannelsLast(const at::Tensor& tensor) {
  return tensor.suggest_memory_format() != at::MemoryFormat::Contiguous;
}

// contiguous() would leave the strides of axes of size 1 as they are, and those may still look channels-last.
at::Tensor RowMajor(const at::Tensor& tensor) {
  const bool already = tensor.is_contiguous() && !LooksChannelsLast(tensor);
  return already || tensor.layout() != at::kStrided ? tensor : tensor.clone(at::MemoryFormat::Contiguous);
}

// Along one axis. oneDNN's channels-last kernels can crash on an output that only padding contributes to.
bool EveryWindowMeetsInput(int64_t size, int64_t kernel, int64_t stride, int64_t padding, int64_t dilation) {
  const int64_t reach = dilation * (kernel - 1);
  if (padding > reach || size + 2 * padding <= reach) return false;
  // A dilated window can step over an input that is narrower than its gaps.
  for (int64_t start = -padding; size < dilation && start + reach < size + padding; start += stride) {
    if ((start % dilation + dilation) % dilation >= size) return false;
  }
  return true;
}

}  // namespace

bool PackedConvolution::Available() {
  // The layout and the gain were measured with x86's vector kernels only.
  const bool measured = at::get_cpu_capability() == "AVX2" || at::get_cpu_capability() == "AVX512";
  return measured && at::hasMKLDNN() && c10::Dispatcher::singleton().findSchema({kConvolve, "binary"});
}

bool PackedConvolution::Takes(const Definition& d) { return !(d.keeps_strides && LooksChannelsLast(d.weight)); }

bool PackedConvolution::LeaveChannelsLast() { return leaves_channels_last_ = !definition_.keeps_strides; }

bool PackedConvolution::Fits(const at::Tensor& input) const {
  const Definition& d = definition_;
  if (!IsPlainFloat(input) || input.dim() != 4 || input.numel() == 0) return false;
  const auto covers = [&](int axis) {
    return EveryWindowMeetsInput(input.size(axis + 2), d.weight.size(axis + 2), d.stride[axis], d.padding[axis],
                                 d.dilation[axis]);
  };
  // oneDNN's AVX-512 kernels get an output of one column wrong, if there is a stride along the width.
  const int64_t slack = input.size(3) + 2 * d.padding[1] - d.dilation[1] * (d.weight.size(3) - 1) - 1;
  if (d.stride[1] > 1 && slack < d.stride[1]) return false;
  return input.size(1) == d.weight.size(1) * d.groups && covers(0) && covers(1) &&
         !(d.keeps_strides && LooksChannelsLast(input));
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
  const auto plain = [&](const at::Tensor& image, const at::Tensor& weight) {
    return at::conv2d(image, weight, d.bias, d.stride, d.padding, d.dilation, d.groups);
  };
  if (d.keeps_strides) {
    return Fits(input) ? Convolve(input, nullptr).clone(at::MemoryFormat::Contiguous) : plain(input, d.weight);
  }
  at::Tensor result;
  if (!Fits(input)) {
    result = epilogue_.Apply(plain(RowMajor(input), RowMajor(ScaledWeight())), residual);
  } else if (residual && IsPlainFloat(*residual) &&
             residual->sizes() == at::IntArrayRef(at::native::conv_output_size(input.sizes(), d.weight.sizes(),
                                                                               d.padding, d.stride, d.dilation))) {
    // oneDNN's fused ReLU turns NaN into 0, which would hide a bad input behind a plausible answer.
    result = epilogue_.Apply(Convolve(input, &*residual), std::nullopt);
  } else {
    result = epilogue_.Apply(Convolve(input, nullptr), residual);
  }
  return leaves_channels_last_ ? result : RowMajor(result);
}

}  // namespace ltn
