#include "engine/kernels/vector/functions.h"

namespace ltn::LTN_ISA {
namespace {

// The common case, with no branch for each vector. A layer with few inputs spends as long here as on its products.
template <int kVectors, bool kAdds>
void ClampWholeVectors(const float* sums, int64_t stride, int64_t rows, int64_t offset, int64_t first_column,
                       const Destination& to) {
  const bool clamps = to.activation.kind == Activation::kClamp;
  const float low = clamps ? to.activation.low : -kInfinity, high = clamps ? to.activation.high : kInfinity;
  Floats scale[kVectors], bias[kVectors];
  LTN_UNROLLED for (int v = 0; v < kVectors; ++v) {
    scale[v] = to.scale != nullptr ? Load(to.scale + first_column + v * kLanes) : Splat(1);
    bias[v] = to.bias != nullptr ? Load(to.bias + first_column + v * kLanes) : Floats{};
  }
  float* output = to.output;
  const float* residual = to.residual;
  for (const int64_t line = to.stride; rows > 0; --rows, sums += stride, offset += line) {
    LTN_UNROLLED for (int v = 0; v < kVectors; ++v) {
      Floats value = Load(sums + v * kLanes) * scale[v] + bias[v];
      if constexpr (kAdds) value += Load(residual + offset + v * kLanes);
      Store(output + offset + v * kLanes, Clamp(value, low, high));
    }
  }
}

}  // namespace

void Finish(const float* sums, int64_t stride, int64_t rows, int64_t columns, int64_t first_row, int64_t first_column,
            const Destination& given) {
  if (given.activation.kind <= Activation::kClamp && given.gate == nullptr && columns > 0 && columns % kLanes == 0 &&
      columns <= kPanelWidth) {
    return WithFixed<kPanelVectors>(columns / kLanes, [&](auto vectors) {
      const auto run =
          given.residual != nullptr ? ClampWholeVectors<vectors.value, true> : ClampWholeVectors<vectors.value, false>;
      run(sums, stride, rows, first_row * given.stride + first_column, first_column, given);
    });
  }
  // A local copy, so that the compiler knows that the stores below cannot change it.
  const Destination to = given;
  const auto finish = [&](auto activate) __attribute__((always_inline)) {
    for (int64_t column = 0; column < columns; column += kLanes) {
      const int64_t count = columns - column;
      const Floats scale = to.scale != nullptr ? Load(to.scale + first_column + column, count) : Splat(1);
      const Floats bias = to.bias != nullptr ? Load(to.bias + first_column + column, count) : Floats{};
      int64_t offset = first_row * to.stride + first_column + column;
      for (int64_t row = 0; row < rows; ++row, offset += to.stride) {
        Floats value = Load(sums + row * stride + column, count) * scale + bias;
        if (to.residual != nullptr) value += Load(to.residual + offset, count);
        value = activate(value);
        if (to.gate != nullptr) value *= Load(to.gate + offset, count);
        Store(to.output + offset, value, count);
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
  AddIntegerProducts(kernels);
  AddRounding(kernels);
  AddFormats(kernels);
  AddDepthwise(kernels);
  AddImageKernels(kernels);
  AddRowKernels(kernels);
  return kernels;
}

}  // namespace ltn::LTN_ISA
