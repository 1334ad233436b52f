// Group norm and instance norm of channels-last images. Each block of pixels gets its own mean and deviations while it
// is in the cache, and those are then pooled for each group.
#include <algorithm>
#include <cmath>

#include "engine/kernels/elementwise/formula.h"
#include "engine/kernels/operators/operators.h"

namespace ltn::own {
namespace {

constexpr int64_t kStatisticsBlock = 8192;

// The statistics of one image: for each block of pixels, a row of means and a row of summed squared deviations.
struct BlockStatistics {
  float* data;
  int64_t pixels;
  int64_t channels;
  int64_t block;

  int64_t blocks() const { return CeilDivide(pixels, block); }
  int64_t PixelsIn(int64_t index) const { return std::min(block, pixels - index * block); }
  float* MeansAt(int64_t image, int64_t index) const { return data + 2 * (image * blocks() + index) * channels; }

  // The mean and the variance of some channels.
  std::pair<double, double> Pooled(int64_t image, int64_t first, int64_t end) const {
    const auto average = [&](const auto& total_of) {
      double total = 0;
      for (int64_t index = 0; index < blocks(); ++index) {
        const float* means = MeansAt(image, index);
        for (int64_t channel = first; channel < end; ++channel)
          total += total_of(PixelsIn(index), double{means[channel]}, means[channels + channel]);
      }
      return total / pixels / (end - first);
    };
    const double mean = average([](double count, double own, double) { return count * own; });
    return {mean, average([&](double count, double own, double squares) {
              return squares + count * (own - mean) * (own - mean);
            })};
  }
};

bool ReadChannelVector(const c10::IValue& argument, int64_t channels, const float*& data) {
  const at::Tensor vector = argument.toOptional<at::Tensor>().value_or(at::Tensor());
  if (vector.defined() &&
      !(IsPlainFloat(vector) && vector.sizes() == at::IntArrayRef{channels} && vector.is_contiguous()))
    return false;
  data = FloatsOf(vector);
  return true;
}

// (input 0 - input 1) * input 2 + input 3
const Formula& Normalized() {
  const auto input = [](size_t index) { return Term{.kind = Term::kInput, .input = index}; };
  const auto step = [](Arithmetic kind, int a, int b) { return Term{Term::kCombine, {a, b, -1}, {}, kind}; };
  static const auto* formula = new Formula{input(0),
                                           input(1),
                                           input(2),
                                           input(3),
                                           step(Arithmetic::kSubtract, 0, 1),
                                           step(Arithmetic::kMultiply, 4, 2),
                                           step(Arithmetic::kAdd, 5, 3)};
  return *formula;
}

at::Tensor Normalize(const at::Tensor& x, int64_t groups, const c10::IValue& weight, const c10::IValue& bias,
                     double epsilon) {
  if (!HasFloats(x) || x.dim() < 3 || groups < 1 || x.size(1) % groups != 0 || !IsInOrder(x, ChannelsLast(x.dim())))
    return {};
  const int64_t images = x.size(0), channels = x.size(1), pixels = x.numel() / images / channels;
  const float *gains = nullptr, *offsets = nullptr;
  if (pixels == 1 || !ReadChannelVector(weight, channels, gains) || !ReadChannelVector(bias, channels, offsets))
    return {};
  const int64_t block = std::max<int64_t>(kStatisticsBlock / channels, 64);
  const at::Tensor memory = NewFloats({images, CeilDivide(pixels, block), 2, channels});
  const BlockStatistics statistics{memory.mutable_data_ptr<float>(), pixels, channels, block};
  LaunchEach(
      images * statistics.blocks(), std::min(block, pixels) * channels * kWorkOfNumber,
      [=, from = FloatsOf(x)](int64_t item) {
        const int64_t image = item / statistics.blocks(), index = item % statistics.blocks();
        const Patch patch{
            from + (image * pixels + index * block) * channels, 1, 0, statistics.PixelsIn(index), channels, channels};
        float* means = statistics.MeansAt(image, index);
        ChosenKernels()->sum_of_patch(patch, patch.pixels, means);
        ChosenKernels()->deviations_of_patch(patch, means, means + channels);
      });
  at::DimVector sizes(x.dim(), 1);
  sizes[0] = images, sizes[1] = channels;
  const c10::IValue inputs[] = {x, NewFloats(sizes), NewFloats(sizes), NewFloats(sizes)};
  const auto floats = [&](int index) { return inputs[index].toTensor().mutable_data_ptr<float>(); };
  const int64_t width = channels / groups;
  LaunchEach(images * groups, statistics.blocks() * width * 8 * kWorkOfNumber,
             [=, means = floats(1), scales = floats(2), shifts = floats(3)](int64_t item) {
               const int64_t image = item / groups, first = item % groups * width;
               const auto [mean, variance] = statistics.Pooled(image, first, first + width);
               const double factor = 1 / std::sqrt(variance + epsilon);
               for (int64_t channel = first, at = item * width; channel < first + width; ++channel, ++at) {
                 means[at] = mean;
                 scales[at] = factor * (gains != nullptr ? gains[channel] : 1);
                 shifts[at] = offsets != nullptr ? offsets[channel] : 0;
               }
             });
  return Evaluate(Normalized(), inputs);
}

}  // namespace

at::Tensor GroupNorm(Arguments arguments) {
  return Normalize(arguments[0].toTensor(), arguments[1].toInt(), arguments[2], arguments[3], arguments[4].toDouble());
}

at::Tensor InstanceNorm(Arguments arguments) {
  const at::Tensor& x = arguments[0].toTensor();
  const bool uses_own_statistics = arguments[3].isNone() && arguments[4].isNone() && arguments[5].toBool();
  if (!uses_own_statistics || !HasFloats(x) || x.dim() < 3) return {};
  return Normalize(x, x.size(1), arguments[1], arguments[2], arguments[7].toDouble());
}

}  // namespace ltn::own
