// For operators that compute each pixel of their result from some pixels of their input.
#pragma once

#include <utility>

#include "engine/kernels/operators/operators.h"

namespace ltn::own {

// A batch of images whose channels are adjacent. A batch of sequences counts as images of one line.
struct Pixels {
  static bool Takes(const at::Tensor& x, int spatial_axes) {
    return HasFloats(x) && x.dim() == spatial_axes + 2 && x.stride(1) == 1 && x.numel() <= INT32_MAX;
  }

  explicit Pixels(const at::Tensor& x)
      : data(FloatsOf(x)),
        channels(x.size(1)),
        height(x.dim() == 4 ? x.size(2) : 1),
        width(x.size(-1)),
        image_stride(x.stride(0)),
        line_stride(x.stride(2)),
        pixel_stride(x.stride(-1)) {}

  const float* At(int64_t image, int64_t y, int64_t x) const {
    return data + image * image_stride + y * line_stride + x * pixel_stride;
  }

  const float* data;
  int64_t channels, height, width;
  int64_t image_stride, line_stride, pixel_stride;
};

// Returns a channels-last result, and launches write(image, y, x, output) for each pixel. That reads about `reads`
// pixels.
template <class Write>
at::Tensor ForEachPixel(const at::Tensor& like, int64_t height, int64_t width, int64_t reads, Write write) {
  const int64_t channels = like.size(1);
  at::DimVector sizes{like.size(0), channels, height, width};
  if (like.dim() == 3) sizes.erase(sizes.begin() + 2);
  at::Tensor result = NewFloats(sizes, ChannelsLast(like.dim()));
  Launch(result.numel() / channels, (channels + 16) * (kWorkOfNumber + 2 * reads),
         [=, output = result.mutable_data_ptr<float>(), write = std::move(write)](int64_t first, int64_t end) {
           for (int64_t x = first % width, y = first / width % height, image = first / width / height; first < end;
                ++first) {
             write(image, y, x, output + first * channels);
             if (++x < width) continue;
             x = 0;
             if (++y == height) y = 0, ++image;
           }
         });
  return result;
}

}  // namespace ltn::own
