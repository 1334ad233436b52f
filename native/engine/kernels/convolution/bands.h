// A pointwise convolution and the depthwise one after it, a band of lines at a time. The image between them is the
// largest in networks like MobileNetV2, and so never leaves the cache. The results have the same bits as when each runs
// by itself.
#pragma once

#include "engine/kernels/convolution/images.h"
#include "engine/kernels/gemm/panels.h"

namespace ltn {

class Bands {
 public:
  // `sides` are those of the depthwise convolution's result.
  Bands(const Panels& pointwise, const NarrowGroups& depthwise, const at::Tensor& images, Sides sides);

  bool AreWorthRunning() const;

  // `between` has the pointwise convolution's epilogue, and no output.
  void Run(const at::Tensor& images, const Destination& between, const Destination& to) const;

 private:
  void RunBand(const Image& image, int64_t band, int64_t channel, Destination between, const Destination& to) const;

  const Panels* pointwise_;
  NarrowGroups depthwise_;
  Sides sides_;
  int64_t images_;
  int64_t line_pixels_;
  // The channels of one band. Depthwise channels never meet, so a band of fewer can have more lines.
  int64_t strip_;
  // The lines that one window spans.
  int64_t reach_;
  int64_t bands_;
  int64_t band_floats_;
};

}  // namespace ltn
