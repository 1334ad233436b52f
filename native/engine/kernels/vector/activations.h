#pragma once

#include "engine/kernels/vector/functions.h"

#define LTN_OF(...) [=](__VA_ARGS__) __attribute__((always_inline))

namespace ltn::LTN_ISA {

// A function such as SiLU is one long chain of instructions, so it takes several chains to keep the processor busy.
constexpr int kChains = 4;

// Calls `with` on the activation as a function of a vector.
template <class With>
LTN_INLINE void WithActivation(const Activation& activation, const With& with) {
  const float a = activation.a, b = activation.b;
  switch (activation.kind) {
    case Activation::kNone:
      return with(LTN_OF(Floats x) { return x; });
    case Activation::kClamp:
      return with(LTN_OF(Floats x) { return Clamp(x, a, b); });
    case Activation::kLeakyRelu:
      return with(LTN_OF(Floats x) { return x > 0.f ? x : x * a; });
    case Activation::kElu:
      return with(LTN_OF(Floats x) { return x > 0.f ? x * b : ExpMinusOne(x) * a; });
    case Activation::kSoftplus:
      return with(LTN_OF(Floats x) { return x * a > b ? x : LogOfOnePlus(ExpOfAnySize(x * a)) / a; });
    case Activation::kGelu:
      return with(LTN_OF(Floats x) { return Gelu(x); });
    case Activation::kTanhGelu:
      return with(LTN_OF(Floats x) { return TanhGelu(x); });
    case Activation::kSilu:
      return with(LTN_OF(Floats x) { return TimesSigmoid(x, x); });
    case Activation::kMish:
      return with(LTN_OF(Floats x) { return Mish(x); });
    case Activation::kSigmoid:
      return with(LTN_OF(Floats x) { return Sigmoid(x); });
    case Activation::kTanh:
      return with(LTN_OF(Floats x) { return Tanh(x); });
    case Activation::kHardSigmoid:
      return with(LTN_OF(Floats x) { return Clamp(x + 3.f, 0, 6) / 6.f; });
    case Activation::kHardSwish:
      return with(LTN_OF(Floats x) { return x * Clamp(x + 3.f, 0, 6) / 6.f; });
    case Activation::kAbs:
      return with(LTN_OF(Floats x) { return Abs(x); });
    case Activation::kErf:
      return with(LTN_OF(Floats x) { return Erf(x); });
    case Activation::kExp:
      return with(LTN_OF(Floats x) { return ExpOfAnySize(x); });
    case Activation::kLog:
      return with(LTN_OF(Floats x) { return Log(x); });
    case Activation::kLogOfOnePlus:
      return with(LTN_OF(Floats x) { return LogOfOnePlus(x); });
    case Activation::kSquareRoot:
      return with(LTN_OF(Floats x) { return SquareRoot(x); });
  }
}

}  // namespace ltn::LTN_ISA
