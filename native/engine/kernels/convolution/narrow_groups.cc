#include <algorithm>
#include <memory>
#include <numeric>

#include "engine/kernels/convolution/methods.h"

namespace ltn {
namespace {

// A line is cut into parts of this size, so that the threads can share even a few lines, or one.
constexpr int64_t kPartPixels = 128;
constexpr int64_t kPartChannels = 256;

class Narrow : public ConvolutionMethod {
 public:
  Narrow(const at::Tensor& weight, const Window& window, int64_t groups)
      : taps_(at::constant_pad_nd(weight.permute({2, 1, 3, 0}), {0, ChosenKernels()->lanes}).contiguous()),
        layer_{{}, window, FloatsOf(taps_), weight.size(1), weight.size(0) / groups, weight.size(0)} {}

  at::Tensor Weight() const override { return taps_.narrow(3, 0, layer_.columns).permute({3, 1, 0, 2}); }

  const NarrowGroups* DepthwiseLayer() const override {
    return layer_.inputs == 1 && layer_.outputs == 1 && layer_.columns % ChosenKernels()->lanes == 0 ? &layer_
                                                                                                     : nullptr;
  }

  void Run(const at::Tensor& given, Sides sides, const Destination& to) override {
    const at::Tensor dense = ToChannelsLast(given);
    const Images images(dense);
    const int64_t parts = CeilDivide(sides.width, kPartPixels), strips = CeilDivide(layer_.columns, kPartChannels);
    const int64_t work = sides.width / parts * (2 * taps_.numel() + kWorkOfNumber * layer_.columns) / strips;
    LaunchEach(images.count * sides.height * parts * strips, work, [=, this](int64_t item) {
      const int64_t line = item / strips / parts, part = item / strips % parts, channel = item % strips * kPartChannels;
      NarrowGroups layer = layer_;
      layer.image = images[line / sides.height];
      ChosenKernels()->convolve_narrow_groups(
          layer,
          {line % sides.height, sides.width * part / parts, sides.width * (part + 1) / parts, channel,
           std::min(channel + kPartChannels, layer.columns)},
          Shifted(to, line * sides.width, 0));
    });
  }

 private:
  const at::Tensor taps_;
  const NarrowGroups layer_;
};

}  // namespace

bool SuitsNarrowGroups(const at::Tensor& weight, int64_t groups) {
  constexpr int64_t kMaxInputs = 16;
  const int64_t lanes = ChosenKernels()->lanes, inputs = weight.size(1), outputs = weight.size(0) / groups;
  if (groups == 1) return false;
  if (outputs % lanes == 0) return outputs <= kMaxInputs && inputs <= kMaxInputs;
  // The most groups that one vector of outputs touches.
  return CeilDivide(outputs - std::gcd(outputs, lanes) + lanes, outputs) * inputs <= lanes;
}

std::unique_ptr<ConvolutionMethod> NarrowGroupConvolution(const at::Tensor& weight, const Window& window,
                                                          int64_t groups) {
  return std::make_unique<Narrow>(weight, window, groups);
}

}  // namespace ltn
