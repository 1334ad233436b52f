// Elementary functions of vectors, to within a few units in the last place. Each gives NaN for NaN.
#pragma once

#include "engine/kernels/vector/isa.h"

namespace ltn::LTN_ISA {

LTN_INLINE Floats Clamp(Floats x, float low, float high) { return Min(Splat(high), Max(Splat(low), x)); }

// Adding and then subtracting this constant rounds a float to an integer. The sum holds that integer in its low bits.
constexpr float kRounder = 12582912.f;

// Writes x as n ln 2 + r, and returns 2^n times the Taylor series of exp(r).
LTN_INLINE Floats Exp(Floats x) {
  constexpr float kLowest = -87.3f, kHighest = 88.3f;
  const Floats bounded = Clamp(x, kLowest, kHighest);
  const Floats shifted = bounded * 1.44269504f + kRounder;
  const Floats whole = shifted - kRounder;
  const Floats r = bounded - whole * 0.693359375f + whole * 2.12194440e-4f;
  const Floats tail = (((r * (1.f / 5040) + 1.f / 720) * r + 1.f / 120) * r + 1.f / 24) * r + 1.f / 6;
  using Bits = uint32_t __attribute__((vector_size(sizeof(Floats))));
  const Floats power = reinterpret_cast<Floats>((reinterpret_cast<Bits>(shifted) + 127) << 23);
  const Floats value = (((tail * r + 0.5f) * r + 1.f) * r + 1.f) * power;
  return x < kLowest ? Floats{} : x > kHighest ? Splat(kInfinity) : value;
}

LTN_INLINE Floats Sigmoid(Floats x) { return 1.f / (1.f + Exp(-x)); }

// Near zero the exponential formula loses digits to cancellation, so a Taylor series is used there.
LTN_INLINE Floats Tanh(Floats x) {
  const Floats square = x * x;
  const Floats series =
      x + x * square * (((square * (62.f / 2835) - 17.f / 315) * square + 2.f / 15) * square - 1.f / 3);
  return square < 0.09f ? series : 1.f - 2.f / (1.f + Exp(x + x));
}

// erf by Abramowitz and Stegun's formula 7.1.26, whose error of 1.5e-7 is that of LibTorch's own vector erf.
LTN_INLINE Floats Gelu(Floats x) {
  const Floats z = Max(x, -x) * 0.70710678f;
  const Floats t = 1.f / (z * 0.3275911f + 1.f);
  const Floats series =
      ((((t * 1.061405429f - 1.453152027f) * t + 1.421413741f) * t - 0.284496736f) * t + 0.254829592f) * t;
  const Floats tail = 0.5f * series * Exp(-z * z);
  return x * (x < 0.f ? tail : 1.f - tail);
}

// (1 + tanh(u)) / 2 is the sigmoid of 2u.
LTN_INLINE Floats TanhGelu(Floats x) { return x / (1.f + Exp(x * (x * x * -0.0713548163f - 1.59576912f))); }

}  // namespace ltn::LTN_ISA
