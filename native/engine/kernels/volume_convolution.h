#pragma once

#include <memory>

#include "engine/kernels/convolution.h"

namespace ltn {

// A 3-D convolution. Each slice of its result is a 2-D convolution of an image whose channels are those of the slices
// under the window. So `planar` has the weight with its channels and its depth flattened into one axis.
std::unique_ptr<Layer> VolumeConvolution(PackedConvolution::Definition planar,
                                         std::unique_ptr<ConvolutionMethod> method, Epilogue epilogue);

}  // namespace ltn
