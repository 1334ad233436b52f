#include "engine/kernels/full_range.h"

#include <ATen/Version.h>
#include <ATen/native/quantized/PackedParams.h>

#include <algorithm>
#include <memory>
#include <mutex>
#include <optional>
#include <tuple>
#include <vector>

namespace ltn {
namespace {

// The sum of two products of this activation and a weight of -128 still fits in 16 bits.
constexpr uint8_t kLargestSafeActivation = 128;

bool MayOverflow(const at::Tensor& input) {
  if (at::globalContext().qEngine() == at::kQNNPACK || !input.is_cpu() || input.scalar_type() != at::kQUInt8)
    return false;
  const at::Tensor dense = input.is_non_overlapping_and_dense() ? input : input.contiguous();
  const auto* bytes = static_cast<const uint8_t*>(dense.const_data_ptr());
  uint8_t largest = 0;
  for (int64_t index = 0, count = dense.numel(); index < count; ++index) largest = std::max(largest, bytes[index]);
  return largest > kLargestSafeActivation;
}

class FullRange : public FusedKernel {
 public:
  FullRange(int spatial_axes, bool has_relu) : spatial_axes_(spatial_axes), has_relu_(has_relu) {}

  Independence IndependentParts() const override { return {Independence::kSamples, false, spatial_axes_ + 2}; }

  at::Tensor Try(c10::ArrayRef<c10::IValue> inputs) const override {
    const at::Tensor& input = inputs[0].toTensor();
    const bool has_rank = spatial_axes_ == 0 ? input.dim() >= 2 : input.dim() == spatial_axes_ + 2;
    if (!has_rank || !MayOverflow(input)) return {};
    at::Tensor result = spatial_axes_ == 0   ? Multiply(input.dequantize(), inputs[1])
                        : spatial_axes_ == 1 ? Convolve<2>(input.dequantize().unsqueeze(2), inputs[1]).squeeze(2)
                        : spatial_axes_ == 2 ? Convolve<2>(input.dequantize(), inputs[1])
                                             : Convolve<3>(input.dequantize(), inputs[1]);
    if (has_relu_) result.relu_();
    return at::quantize_per_tensor(result, inputs[2].toDouble(), inputs[3].toInt(), at::kQUInt8);
  }

 private:
  using Weights = std::tuple<at::Tensor, std::optional<at::Tensor>>;

  // Unpacking takes longer than running the layer, so the result is cached until the module's packed weights change.
  template <class Packed>
  Weights WeightsOf(const c10::intrusive_ptr<Packed>& packed) const {
    const std::lock_guard lock(mutex_);
    if (source_.get() != packed.get()) {
      const auto [weight, bias] = packed->unpack();
      weights_ = {weight.dequantize(), bias};
      source_ = packed;
    }
    return weights_;
  }

  at::Tensor Multiply(const at::Tensor& input, const c10::IValue& packed) const {
    const auto [weight, bias] = WeightsOf(packed.toCustomClass<LinearPackedParamsBase>());
    return at::linear(input, weight, bias);
  }

  // PyTorch's engines run a 1-D convolution as a 2-D one, and return channels-last results.
  template <int kAxes>
  at::Tensor Convolve(const at::Tensor& input, const c10::IValue& packed) const {
    const auto layer = packed.toCustomClass<ConvPackedParamsBase<kAxes>>();
    const auto [weight, bias] = WeightsOf(layer);
    return at::convolution(input, weight, bias, layer->stride().vec(), layer->padding().vec(), layer->dilation().vec(),
                           layer->transpose(), layer->output_padding().vec(), layer->groups())
        .contiguous(kAxes == 2 ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::ChannelsLast3d);
  }

  const int spatial_axes_;
  const bool has_relu_;
  mutable std::mutex mutex_;
  mutable c10::intrusive_ptr<torch::jit::CustomClassHolder> source_;
  mutable Weights weights_;
};

}  // namespace

bool Int8EnginesMayOverflow() {
#if defined(__x86_64__)
  return !__builtin_cpu_supports("avx512vnni") || at::get_cpu_capability() != "AVX512";
#else
  return false;
#endif
}

std::unique_ptr<FusedKernel> FullRangeLayer(int spatial_axes, bool has_relu) {
  return std::make_unique<FullRange>(spatial_axes, has_relu);
}

}  // namespace ltn
