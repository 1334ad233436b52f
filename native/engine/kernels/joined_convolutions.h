// Kernels that run several packed convolutions together.
#pragma once

#include <memory>
#include <vector>

#include "engine/kernels/convolution.h"

namespace ltn {

// `cat` along the channels, where convolutions write their results straight into the joined tensor. A part is a
// convolution's owner, or undefined for a tensor that is copied. Each part has two inputs, as a Layer does.
std::unique_ptr<Kernel> JoinedConvolutions(std::vector<at::Tensor> parts, int64_t rank);

// Takes the owners of two convolutions for which MayRunInBandsWith holds.
std::unique_ptr<Layer> ConvolutionsInBands(at::Tensor first, at::Tensor second);

}  // namespace ltn
