// Batches of images as 4-D tensors, in row-major (NCHW) or channels-last (NHWC) layout.
#pragma once

#include "engine/kernels/base/copies.h"

namespace ltn {

// Each returns its argument if that already has the layout. ToChannelsLast requires IsPlainFloat.
inline at::Tensor ToChannelsLast(const at::Tensor& images) { return InOrder(images, ChannelsLast(4)); }
at::Tensor ToRowMajor(const at::Tensor& tensor);

// conv2d's result is row-major unless this function is true of its input or its weight.
inline bool LooksChannelsLast(const at::Tensor& tensor) {
  return tensor.suggest_memory_format() != at::MemoryFormat::Contiguous;
}

// A channels-last batch, for a task to keep.
struct Images {
  explicit Images(const at::Tensor& dense)
      : first{FloatsOf(dense), dense.size(2), dense.size(3), dense.size(1)}, count(dense.size(0)) {}

  Image operator[](int64_t index) const {
    return {first.data + index * first.height * first.width * first.channels, first.height, first.width,
            first.channels};
  }

  Image first;
  int64_t count;
};

// The height and width of a result.
struct Sides {
  int64_t height;
  int64_t width;
};

// A side is zero if the window does not fit.
Sides SidesAfter(const at::Tensor& images, const Window& window);

}  // namespace ltn
