#include "engine/kernels/vector/activations.h"

namespace ltn::LTN_ISA {
namespace {

// Finishes a strip of columns, with no activation but a clamp and with no branch for each vector. A layer with few
// inputs spends as long here as on its products. `kVectors` is 0 for the `count` columns that do not fill a vector.
template <int kVectors, Destination::Use kUse>
void FinishStrip(const float* sums, int64_t stride, int64_t rows, int64_t count, int64_t first_row,
                 int64_t first_column, const Destination& to) {
  constexpr int kAll = kVectors > 0 ? kVectors : 1;
  const int64_t lanes = kVectors > 0 ? kLanes : count;
  const bool clamps = to.activation.kind == Activation::kClamp;
  const float low = clamps ? to.activation.a : -kInfinity, high = clamps ? to.activation.b : kInfinity;
  Floats scale[kAll], bias[kAll];
  LTN_UNROLLED for (int v = 0; v < kAll; ++v) {
    scale[v] = to.scale != nullptr ? Load(to.scale + first_column + v * kLanes, lanes) : Splat(1);
    bias[v] = to.bias != nullptr ? Load(to.bias + first_column + v * kLanes, lanes) : Splat(-0.f);
  }
  const int64_t output_stride = to.stride, other_stride = to.other_stride;
  float* output = to.output + first_row * output_stride + first_column;
  const float* other = to.other;
  for (int64_t at = first_row * other_stride + first_column; rows > 0;
       --rows, sums += stride, output += output_stride, at += other_stride) {
    LTN_UNROLLED for (int v = 0; v < kAll; ++v) {
      Floats value = Load(sums + v * kLanes, lanes) * scale[v] + bias[v];
      if constexpr (kUse == Destination::kAddBefore) value += Load(other + at + v * kLanes, lanes);
      value = Clamp(value, low, high);
      if constexpr (kUse == Destination::kAddAfter) value += Load(other + at + v * kLanes, lanes);
      if constexpr (kUse == Destination::kMultiplyAfter) value *= Load(other + at + v * kLanes, lanes);
      Store(output + v * kLanes, value, lanes);
    }
  }
}

template <int kVectors>
constexpr decltype(&FinishStrip<1, Destination::kUnused>) kStrips[] = {
    FinishStrip<kVectors, Destination::kUnused>, FinishStrip<kVectors, Destination::kAddBefore>,
    FinishStrip<kVectors, Destination::kAddAfter>, FinishStrip<kVectors, Destination::kMultiplyAfter>};

LTN_INLINE void FinishStrips(const float* sums, int64_t stride, int64_t rows, int64_t columns, int64_t first_row,
                             int64_t first_column, const Destination& to) {
  constexpr int kMostVectors = 4;
  for (int64_t done = 0, vectors; done < columns; done += Max<int64_t>(vectors, 1) * kLanes) {
    vectors = Min<int64_t>((columns - done) / kLanes, kMostVectors);
    auto strip = kStrips<0>[to.use];
    if (vectors > 0) WithFixed<kMostVectors>(vectors, [&](auto fixed) { strip = kStrips<fixed.value>[to.use]; });
    strip(sums + done, stride, rows, columns - done, first_row, first_column + done, to);
  }
}

// For any other activation. It takes kChains vectors at a time, and repeats the last row if too few are left.
template <int kVectors, class Function>
[[gnu::noinline]] void ActivateStrip(const float* sums, int64_t stride, int64_t rows, int64_t count,
                                     const Destination& given, Function function) {
  constexpr int kRows = kChains / kVectors;
  const int64_t lanes = kVectors > 1 ? kLanes : count;
  // A local copy, so that the compiler knows that the stores below cannot change it.
  const Destination to = given;
  Floats scale[kVectors], bias[kVectors];
  LTN_UNROLLED for (int v = 0; v < kVectors; ++v) {
    scale[v] = to.scale != nullptr ? Load(to.scale + v * kLanes, lanes) : Splat(1);
    bias[v] = to.bias != nullptr ? Load(to.bias + v * kLanes, lanes) : Splat(-0.f);
  }
  for (int64_t first = 0; first < rows; first += kRows) {
    Floats values[kChains];
    const auto each = [&](auto step) __attribute__((always_inline)) {
      LTN_UNROLLED for (int r = 0; r < kRows; ++r) {
        LTN_UNROLLED for (int v = 0; v < kVectors; ++v) step(values[r * kVectors + v], Min(first + r, rows - 1), v);
      }
    };
    const auto other = [&](int64_t row, int v) { return Load(to.other + row * to.other_stride + v * kLanes, lanes); };
    each(
        [&](Floats& x, int64_t row, int v) { x = Load(sums + row * stride + v * kLanes, lanes) * scale[v] + bias[v]; });
    if (to.use == Destination::kAddBefore) each([&](Floats& x, int64_t row, int v) { x += other(row, v); });
    LTN_UNROLLED for (Floats& x : values) x = function(x);
    if (to.use == Destination::kAddAfter) each([&](Floats& x, int64_t row, int v) { x += other(row, v); });
    if (to.use == Destination::kMultiplyAfter) each([&](Floats& x, int64_t row, int v) { x *= other(row, v); });
    each([&](Floats& x, int64_t row, int v) { Store(to.output + row * to.stride + v * kLanes, x, lanes); });
  }
}

}  // namespace

void Finish(const float* sums, int64_t stride, int64_t rows, int64_t columns, int64_t first_row, int64_t first_column,
            const Destination& to) {
  if (to.activation.kind <= Activation::kClamp)
    return FinishStrips(sums, stride, rows, columns, first_row, first_column, to);
  WithActivation(to.activation, [&](auto function) {
    int64_t done = 0;
    for (; done + 2 * kLanes <= columns; done += 2 * kLanes)
      ActivateStrip<2>(sums + done, stride, rows, kLanes, Shifted(to, first_row, first_column + done), function);
    for (; done < columns; done += kLanes)
      ActivateStrip<1>(sums + done, stride, rows, columns - done, Shifted(to, first_row, first_column + done),
                       function);
  });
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
  AddNarrowGroups(kernels);
  AddWinograd(kernels);
  AddPixelKernels(kernels);
  AddRowKernels(kernels);
  AddElementwise(kernels);
  AddCopies(kernels);
  return kernels;
}

}  // namespace ltn::LTN_ISA
