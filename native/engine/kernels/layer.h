#pragma once

#include <ATen/autocast_mode.h>

#include <optional>

#include "engine/base/torch.h"
#include "engine/kernels/gemm/gemm.h"

namespace ltn {

// The steps that follow a linear layer or a convolution in the graph, and that its kernel takes over.
struct Epilogue {
  // `y += residual` keeps y's dtype and shape, where `y + residual` promotes and broadcasts.
  bool adds_in_place = false;
  // A sum is laid out like its first operand.
  bool residual_first = false;
  Activation activation = Activation::kNone;

  // The same steps by LibTorch's operators, for the inputs that a kernel does not take.
  at::Tensor Apply(at::Tensor y, const std::optional<at::Tensor>& residual) const {
    if (residual) y = adds_in_place ? y.add_(*residual) : residual_first ? residual->add(y) : y.add(*residual);
    if (activation == Activation::kRelu) return y.relu_();
    return activation == Activation::kGelu ? at::gelu(y) : y;
  }
};

// An operator with its weights made ready, which a graph node owns.
class Layer {
 public:
  virtual ~Layer() = default;
  virtual at::Tensor Run(const at::Tensor& input, const std::optional<at::Tensor>& residual) = 0;
};

// Whether a kernel may read the tensor's memory as floats.
inline bool IsPlainFloat(const at::Tensor& tensor) {
  return tensor.defined() && tensor.is_cpu() && tensor.scalar_type() == at::kFloat && tensor.layout() == at::kStrided &&
         !tensor.is_nested() && !tensor.is_neg() && !tensor._is_zerotensor() &&
         !at::autocast::is_autocast_enabled(at::kCPU);
}

}  // namespace ltn
