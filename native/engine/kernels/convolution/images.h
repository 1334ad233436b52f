// Batches of images as 4-D tensors, in row-major (NCHW) or channels-last (NHWC) layout.
#pragma once

#include "engine/kernels/gemm/kernel_choice.h"

namespace ltn {

at::Tensor NewChannelsLast(int64_t count, int64_t channels, int64_t height, int64_t width);

// Each returns its argument if that already has the layout. ToChannelsLast requires IsPlainFloat.
at::Tensor ToChannelsLast(const at::Tensor& images);
at::Tensor ToRowMajor(const at::Tensor& tensor);

// conv2d's result is row-major unless this function is true of its input or its weight.
inline bool LooksChannelsLast(const at::Tensor& tensor) {
  return tensor.suggest_memory_format() != at::MemoryFormat::Contiguous;
}

// `images` must be channels-last.
Image ImageAt(const at::Tensor& images, int64_t index);

// Returns zero if the window does not fit.
int64_t OutputSize(int64_t size, const WindowAxis& axis);

}  // namespace ltn
