#include "engine/kernels/convolution/images.h"

namespace ltn {

// contiguous() is not enough: it keeps the strides of axes of size 1, which may still look channels-last.
at::Tensor ToRowMajor(const at::Tensor& tensor) {
  if (tensor.layout() != at::kStrided || (tensor.is_contiguous() && !LooksChannelsLast(tensor))) return tensor;
  return IsPlainFloat(tensor) ? Copied(tensor, RowMajor(tensor.dim())) : tensor.clone(at::MemoryFormat::Contiguous);
}

Sides SidesAfter(const at::Tensor& images, const Window& window) {
  const auto side = [](int64_t size, const WindowAxis& axis) {
    const int64_t slack = size + axis.padding + axis.padding_after - axis.dilation * (axis.size - 1) - 1;
    return slack < 0 ? 0 : slack / axis.stride + 1;
  };
  return {side(images.size(2), window.down), side(images.size(3), window.across)};
}

}  // namespace ltn
