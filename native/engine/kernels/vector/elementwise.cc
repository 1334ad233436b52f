// Loops over runs of numbers. The output may be the same memory as an input.
#include "engine/kernels/vector/activations.h"

namespace ltn::LTN_ISA {
namespace {

template <class Function>
[[gnu::noinline]] void MapWith(const float* input, int64_t length, float* output, Function function) {
  int64_t at = 0;
  for (; at + kChains * kLanes <= length; at += kChains * kLanes) {
    Floats values[kChains];
    LTN_UNROLLED for (int v = 0; v < kChains; ++v) values[v] = function(Load(input + at + v * kLanes));
    LTN_UNROLLED for (int v = 0; v < kChains; ++v) Store(output + at + v * kLanes, values[v]);
  }
  for (; at < length; at += kLanes) Store(output + at, function(Load(input + at, length - at)), length - at);
}

template <class Function>
[[gnu::noinline]] void CombineWith(Numbers left, Numbers right, int64_t length, float* output, Function function) {
  const int64_t left_step = left.repeats ? 0 : kLanes, right_step = right.repeats ? 0 : kLanes;
  const float *a = left.data, *b = right.data;
  _Pragma("GCC unroll 4") for (; length >= kLanes; length -= kLanes, a += left_step, b += right_step, output += kLanes)
      Store(output, function(Load(a), Load(b)));
  if (length > 0) Store(output, function(Load(a, length), Load(b, length)), length);
}

void Combine(Arithmetic kind, Numbers left, Numbers right, int64_t length, float* output) {
  const auto with = [&](auto function) { CombineWith(left, right, length, output, function); };
  switch (kind) {
    case Arithmetic::kAdd:
      return with(LTN_OF(Floats a, Floats b) { return a + b; });
    case Arithmetic::kSubtract:
      return with(LTN_OF(Floats a, Floats b) { return a - b; });
    case Arithmetic::kMultiply:
      return with(LTN_OF(Floats a, Floats b) { return a * b; });
    case Arithmetic::kDivide:
      return with(LTN_OF(Floats a, Floats b) { return a / b; });
    case Arithmetic::kMaximum:
      return with(LTN_OF(Floats a, Floats b) { return a != a ? a : Max(a, b); });
    case Arithmetic::kMinimum:
      return with(LTN_OF(Floats a, Floats b) { return a != a ? a : Min(a, b); });
    case Arithmetic::kPrelu:
      return with(LTN_OF(Floats a, Floats b) { return a > 0.f ? a : a * b; });
  }
}

void Choose(Numbers flags, Numbers if_set, Numbers otherwise, int64_t length, float* output) {
  for (int64_t at = 0; at < length; at += kLanes) {
    const auto load = [&](Numbers numbers) { return Load(numbers.data + (numbers.repeats ? 0 : at), length - at); };
    Store(output + at, load(flags) != 0.f ? load(if_set) : load(otherwise), length - at);
  }
}

void Map(const Activation& activation, const float* input, int64_t length, float* output) {
  WithActivation(activation, [&](auto function) { MapWith(input, length, output, function); });
}

void Softmax(const float* row, int64_t length, float if_masked, float* output) {
  constexpr int64_t kStep = kChains * kLanes;
  const int64_t whole = length / kStep * kStep;
  const auto rest_at = [&](int64_t at) {
    return FirstLanes(length - at) ? Load(row + at, length - at) : Splat(-kInfinity);
  };
  Floats largest[kChains];
  for (Floats& each : largest) each = Splat(-kInfinity);
  for (int64_t at = 0; at < whole; at += kStep) {
    LTN_UNROLLED for (int v = 0; v < kChains; ++v) largest[v] = Max(Load(row + at + v * kLanes), largest[v]);
  }
  for (int64_t at = whole; at < length; at += kLanes) largest[0] = Max(rest_at(at), largest[0]);
  const float found = Largest(Max(Max(largest[0], largest[1]), Max(largest[2], largest[3])));
  const float peak = found == -kInfinity ? 0 : found;
  // A long float accumulation loses the low digits of its terms, so the sum is taken in blocks.
  double total = 0;
  Floats block{};
  for (int64_t at = 0; at < whole; at += kStep) {
    Floats weights[kChains];
    LTN_UNROLLED for (int v = 0; v < kChains; ++v) weights[v] = ExpUpToOne(Load(row + at + v * kLanes) - peak);
    LTN_UNROLLED for (int v = 0; v < kChains; ++v) Store(output + at + v * kLanes, weights[v]);
    block += (weights[0] + weights[1]) + (weights[2] + weights[3]);
    if (at / kStep % 16 == 15) total += Sum(block), block = Floats{};
  }
  for (int64_t at = whole; at < length; at += kLanes) {
    const Floats weights = ExpUpToOne(rest_at(at) - peak);
    Store(output + at, weights, length - at);
    block += weights;
  }
  const float sum = total + Sum(block), factor = sum == 0 ? if_masked : 1 / sum;
  MapWith(output, length, output, LTN_OF(Floats x) { return x * factor; });
}

}  // namespace

void AddElementwise(VectorKernels& kernels) {
  kernels.map = Map;
  kernels.combine = Combine;
  kernels.choose = Choose;
  kernels.softmax = Softmax;
}

}  // namespace ltn::LTN_ISA
