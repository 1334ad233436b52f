#include "engine/kernels/convolution/images.h"

#include <algorithm>

namespace ltn {
namespace {

// Transposes each image as a `rows` x `columns` matrix. The threads split the longer side.
void TransposeEach(const at::Tensor& from, int64_t rows, int64_t columns, const at::Tensor& to) {
  constexpr int64_t kStrip = 64;
  const int64_t strips = CeilDivide(std::max(rows, columns), kStrip);
  const float* source = FloatsOf(from);
  float* target = to.mutable_data_ptr<float>();
  ParallelForEach(from.size(0) * strips, kStrip * std::min(rows, columns) * 2 * kWorkOfNumber, [&](int64_t index) {
    const int64_t image = index / strips * rows * columns, start = index % strips * kStrip;
    const int64_t row = rows >= columns ? start : 0, column = start - row;
    ChosenKernels()->transpose(
        source + image + row * columns + column, columns, rows >= columns ? std::min(kStrip, rows - row) : rows,
        rows >= columns ? columns : std::min(kStrip, columns - column), target + image + column * rows + row, rows);
  });
}

}  // namespace

at::Tensor NewChannelsLast(int64_t count, int64_t channels, int64_t height, int64_t width) {
  return at::detail::empty_cpu({count, channels, height, width}, at::kFloat, false, at::MemoryFormat::ChannelsLast);
}

at::Tensor ToChannelsLast(const at::Tensor& images) {
  if (images.is_contiguous(at::MemoryFormat::ChannelsLast) || !images.is_contiguous())
    return images.contiguous(at::MemoryFormat::ChannelsLast);
  at::Tensor result = NewChannelsLast(images.size(0), images.size(1), images.size(2), images.size(3));
  TransposeEach(images, images.size(1), images.size(2) * images.size(3), result);
  return result;
}

// contiguous() is not enough: it keeps the strides of axes of size 1, which may still look channels-last.
at::Tensor ToRowMajor(const at::Tensor& tensor) {
  if (tensor.layout() != at::kStrided || (tensor.is_contiguous() && !LooksChannelsLast(tensor))) return tensor;
  if (!IsPlainFloat(tensor) || tensor.dim() != 4 || !tensor.is_contiguous(at::MemoryFormat::ChannelsLast)) {
    return tensor.clone(at::MemoryFormat::Contiguous);
  }
  at::Tensor result = NewFloats(tensor.sizes());
  TransposeEach(tensor, tensor.size(2) * tensor.size(3), tensor.size(1), result);
  return result;
}

Image ImageAt(const at::Tensor& images, int64_t index) {
  return {FloatsOf(images) + index * (images.numel() / images.size(0)), images.size(2), images.size(3), images.size(1)};
}

int64_t OutputSize(int64_t size, const WindowAxis& axis) {
  const int64_t slack = size + 2 * axis.padding - axis.dilation * (axis.size - 1) - 1;
  return slack < 0 ? 0 : slack / axis.stride + 1;
}

}  // namespace ltn
