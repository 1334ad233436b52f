#include "engine/kernels/elementwise/formula.h"
#include "engine/kernels/operators/operators.h"

namespace ltn::own {

// The first half times the sigmoid of the second.
at::Tensor Glu(Arguments arguments) {
  static const auto* formula = new Formula{{.kind = Term::kInput, .input = 0},
                                           {.kind = Term::kInput, .input = 1},
                                           {Term::kMap, {1, -1, -1}, {Activation::kSigmoid}},
                                           {Term::kCombine, {0, 2, -1}, {}, Arithmetic::kMultiply}};
  const at::Tensor& x = arguments[0].toTensor();
  const auto axis = HasFloats(x) ? AxisOf(arguments[1].toInt(), x.dim()) : std::nullopt;
  if (!axis || x.size(*axis) % 2 != 0) return {};
  const int64_t half = x.size(*axis) / 2;
  return Evaluate(*formula, {x.narrow(*axis, 0, half), x.narrow(*axis, half, half)});
}

}  // namespace ltn::own
