// Our own versions of some of LibTorch's operators, for float32 on the CPU. They are fast on channels-last memory, and
// a planned call can record them.
//
// Each takes the arguments of the operator's schema. It returns an undefined tensor for any call that it does not
// cover, invalid ones included, and LibTorch then runs the call. A result may have any layout.
#pragma once

#include "engine/kernels/base/copies.h"

namespace ltn::own {

using Arguments = c10::ArrayRef<c10::IValue>;
using Operator = at::Tensor (*)(Arguments);

// rearranging.cc
at::Tensor Cat(Arguments), Stack(Arguments), Contiguous(Arguments), Clone(Arguments), Reshape(Arguments),
    Flatten(Arguments), Roll(Arguments), Flip(Arguments), Repeat(Arguments), PixelShuffle(Arguments);

// padding.cc
at::Tensor Pad(Arguments), ConstantPad(Arguments), ReflectionPad(Arguments), ReplicationPad(Arguments);

// pooling.cc. The number is that of the spatial axes.
template <int kAxes>
at::Tensor MaxPool(Arguments);
template <int kAxes>
at::Tensor AveragePool(Arguments);
template <int kAxes>
at::Tensor AdaptiveAveragePool(Arguments);

// resizing.cc
template <int kAxes>
at::Tensor ResizeNearest(Arguments);
template <int kAxes>
at::Tensor ResizeLinear(Arguments);

// reductions.cc
at::Tensor Sum(Arguments), Mean(Arguments), Largest(Arguments), Softmax(Arguments);
at::Tensor MeanOfPixels(const at::Tensor& images);

// group_norm.cc
at::Tensor GroupNorm(Arguments), InstanceNorm(Arguments);

// products.cc
at::Tensor Matmul(Arguments), Bmm(Arguments);

// gating.cc
at::Tensor Glu(Arguments);

// lookups.cc
at::Tensor Embedding(Arguments), IndexSelect(Arguments);

}  // namespace ltn::own
