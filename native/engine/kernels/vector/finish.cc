#include "engine/kernels/vector/functions.h"

namespace ltn::LTN_ISA {

void Finish(const float* sums, int64_t stride, int64_t rows, int64_t columns, int64_t first_row, int64_t first_column,
            const Destination& given) {
  // A copy, which the stores below cannot change.
  const Destination to = given;
  const auto finish = [&](auto activate) __attribute__((always_inline)) {
    for (int64_t column = 0; column < columns; column += kLanes) {
      const int64_t count = columns - column;
      const Floats scale = to.scale != nullptr ? Load(to.scale + first_column + column, count) : Splat(1);
      const Floats bias = to.bias != nullptr ? Load(to.bias + first_column + column, count) : Floats{};
      int64_t place = first_row * to.stride + first_column + column;
      for (int64_t row = 0; row < rows; ++row, place += to.stride) {
        Floats value = Load(sums + row * stride + column, count) * scale + bias;
        if (to.residual != nullptr) value += Load(to.residual + place, count);
        value = activate(value);
        if (to.gate != nullptr) value *= Load(to.gate + place, count);
        Store(to.output + place, value, count);
      }
    }
  };
  switch (to.activation.kind) {
    case Activation::kNone:
      return finish([](Floats x) { return x; });
    case Activation::kClamp:
      return finish([&](Floats x) { return Clamp(x, to.activation.low, to.activation.high); });
    case Activation::kGelu:
      return finish([](Floats x) { return Gelu(x); });
    case Activation::kTanhGelu:
      return finish([](Floats x) { return TanhGelu(x); });
    case Activation::kSilu:
      return finish([](Floats x) { return x / (1.f + Exp(-x)); });
    case Activation::kSigmoid:
      return finish([](Floats x) { return Sigmoid(x); });
    case Activation::kTanh:
      return finish([](Floats x) { return Tanh(x); });
    case Activation::kHardSwish:
      return finish([](Floats x) { return x * Clamp(x + 3.f, 0, 6) / 6.f; });
  }
}

VectorKernels Kernels() {
  VectorKernels kernels{};
  kernels.lanes = kLanes;
  kernels.panel_width = kPanelWidth;
  kernels.finish = Finish;
  AddProducts(kernels);
  AddInt8Products(kernels);
  AddImageKernels(kernels);
  AddRowKernels(kernels);
  return kernels;
}

}  // namespace ltn::LTN_ISA
