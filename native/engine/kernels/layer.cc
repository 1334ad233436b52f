#include "engine/kernels/layer.h"

#include <cmath>

namespace ltn {
namespace {

at::Tensor Activate(const at::Tensor& y, const Activation& activation) {
  switch (activation.kind) {
    case Activation::kNone:
      return y;
    case Activation::kClamp:
      return activation.low == 0 && std::isinf(activation.high) ? y.relu()
                                                                : at::hardtanh(y, activation.low, activation.high);
    case Activation::kGelu:
      return at::gelu(y);
    case Activation::kTanhGelu:
      return at::gelu(y, "tanh");
    case Activation::kSilu:
      return at::silu(y);
    case Activation::kSigmoid:
      return y.sigmoid();
    case Activation::kTanh:
      return y.tanh();
    case Activation::kHardSwish:
      return at::hardswish(y);
  }
  return y;
}

}  // namespace

at::Tensor Epilogue::Apply(at::Tensor y, const std::optional<at::Tensor>& other) const {
  if (other && !multiplies) y = is_in_place ? y.add_(*other) : other_first ? other->add(y) : y.add(*other);
  y = Activate(y, activation);
  if (other && multiplies) y = is_in_place ? y.mul_(*other) : other_first ? other->mul(y) : y.mul(*other);
  return y;
}

Destination Epilogue::Into(Destination to, const at::Tensor& other) const {
  (multiplies ? to.gate : to.residual) = FloatsOf(other);
  to.activation = activation;
  return to;
}

}  // namespace ltn
