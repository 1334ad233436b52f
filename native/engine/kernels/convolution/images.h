// Batches of images as tensors of four axes, and the two ways to lay them out.
#pragma once

#include "engine/kernels/gemm/kernel_choice.h"

namespace ltn {

at::Tensor NewChannelsLast(int64_t count, int64_t channels, int64_t height, int64_t width);

// Each returns a tensor that is laid out so already as it is. The first takes plain floats only.
at::Tensor ToChannelsLast(const at::Tensor& images);
at::Tensor ToRowMajor(const at::Tensor& tensor);

// conv2d lays its result out row by row unless the input or the weight looks channels-last.
inline bool LooksChannelsLast(const at::Tensor& tensor) {
  return tensor.suggest_memory_format() != at::MemoryFormat::Contiguous;
}

// Of a batch with its channels last.
Image ImageAt(const at::Tensor& images, int64_t index);

// Zero where the window does not fit.
int64_t OutputSize(int64_t size, const Slide& slide);

}  // namespace ltn
