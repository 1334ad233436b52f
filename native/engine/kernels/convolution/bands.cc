#include "engine/kernels/convolution/bands.h"

#include <algorithm>

#include "engine/kernels/gemm/multiply.h"

namespace ltn {
namespace {

// About half of a second-level cache.
constexpr int64_t kBandFloats = 56 * 1024;
constexpr int64_t kMinStrip = 32;

}  // namespace

// The lines where two bands meet are computed for both, so a band is at least twice as high as its window.
Bands::Bands(const Panels& pointwise, const NarrowGroups& depthwise, const at::Tensor& images, Sides sides)
    : pointwise_(&pointwise),
      depthwise_(depthwise),
      sides_(sides),
      images_(images.size(0)),
      line_pixels_(images.size(3)),
      strip_(std::max(ChosenKernels()->panel_width, kMinStrip)),
      reach_(depthwise.window.down.dilation * (depthwise.window.down.size - 1) + 1) {
  const int64_t stride = depthwise.window.down.stride, fitting = kBandFloats / (line_pixels_ * strip_);
  bands_ = CeilDivide(sides.height, std::max((fitting - reach_) / stride + 1, 2 * reach_));
  band_floats_ =
      std::min((CeilDivide(sides.height, bands_) - 1) * stride + reach_, images.size(2)) * line_pixels_ * strip_;
}

bool Bands::AreWorthRunning() const {
  const double items = 1.0 * images_ * bands_ * CeilDivide(depthwise_.columns, strip_);
  return items >= 2 * at::get_num_threads() && items * band_floats_ >= 2 * kBandFloats &&
         band_floats_ <= 4 * kBandFloats;
}

void Bands::Run(const at::Tensor& given, const Destination& between, const Destination& to) const {
  const at::Tensor dense = ToChannelsLast(given);
  const int64_t strips = CeilDivide(depthwise_.columns, strip_);
  Launch(images_ * bands_ * strips, band_floats_ * (pointwise_->depth() + 4 * kWorkOfNumber),
         [=, *this, images = Images(dense)](int64_t item, int64_t end) {
           const Scratch lines(band_floats_);
           Destination own = between;
           own.output = lines.data(), own.stride = strip_;
           for (; item < end; ++item) {
             const int64_t image = item / strips / bands_;
             RunBand(images[image], item / strips % bands_, item % strips * strip_, own,
                     Shifted(to, image * sides_.height * sides_.width, 0));
           }
         });
}

void Bands::RunBand(const Image& image, int64_t band, int64_t channel, Destination between,
                    const Destination& to) const {
  const VectorKernels& kernels = *ChosenKernels();
  const WindowAxis& down = depthwise_.window.down;
  const int64_t first = sides_.height * band / bands_, end = sides_.height * (band + 1) / bands_;
  const int64_t top = std::clamp<int64_t>(first * down.stride - down.padding, 0, image.height);
  const int64_t bottom = std::clamp((end - 1) * down.stride - down.padding + reach_, top, image.height);
  const int64_t count = std::min(strip_, depthwise_.columns - channel);
  // The kernels count channels from the image's first, which the band does not have.
  between.output -= channel;
  const Rows pixels =
      DenseRows(image.data + top * image.width * image.channels, (bottom - top) * image.width, image.channels);
  if (pixels.count > 0) {
    const Tiling tiling(pixels.count, CeilDivide(count, kernels.panel_width), image.channels);
    tiling.Cover(0, tiling.count(), [&](int64_t panel, int64_t first_row, int64_t end_row) {
      kernels.multiply(pointwise_->Times(pixels, between), channel / kernels.panel_width + panel, first_row, end_row);
    });
  }
  NarrowGroups layer = depthwise_;
  layer.image = {between.output, bottom - top, image.width, strip_};
  layer.window.down.padding += top;
  for (int64_t line = first; line < end; ++line)
    kernels.convolve_narrow_groups(layer, {line, 0, sides_.width, channel, channel + count},
                                   Shifted(to, line * sides_.width, 0));
}

}  // namespace ltn
