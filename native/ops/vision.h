// Built-in versions of the two torchvision operators that R-CNNs need. They compute on the CPU, whatever the device.
#pragma once

#include "engine/base/torch.h"

namespace ltn {

// The indices of the kept boxes, best first. A box is dropped if its IoU with a better kept box exceeds `threshold`.
at::Tensor Nms(const at::Tensor& boxes, const at::Tensor& scores, double threshold);

struct RoiAlignOptions {
  double scale;
  int64_t height;
  int64_t width;
  // Samples along each side of a bin. Unless it is positive, there is one for each pixel.
  int64_t sampling_ratio;
  bool aligned;
};

// Each row of `regions` is an image's index and a box. The result is [regions, channels, height, width].
at::Tensor RoiAlign(const at::Tensor& images, const at::Tensor& regions, const RoiAlignOptions& options);

// Converts to float32, or to float64 if `wide`. Half precision cannot hold the area of a box or the sum of a bin.
inline at::Tensor ForHostKernel(const at::Tensor& tensor, bool wide) {
  return tensor.detach().to(at::kCPU, wide ? at::kDouble : at::kFloat).contiguous();
}

// Defines the operators in the dispatcher, in the namespace `libtorch_node`, where compiled packages can reach them.
void OfferVisionToDispatcher();

}  // namespace ltn
