// Elementary functions of vectors, to within a few units in the last place. Each gives NaN for NaN.
#pragma once

#include "engine/kernels/vector/isa.h"

namespace ltn::LTN_ISA {

using Bits = uint32_t __attribute__((vector_size(sizeof(Floats))));

LTN_INLINE Floats Clamp(Floats x, float low, float high) { return Min(Splat(high), Max(Splat(low), x)); }

LTN_INLINE Floats Abs(Floats x) { return reinterpret_cast<Floats>(reinterpret_cast<Bits>(x) & INT32_MAX); }

// Adding and then subtracting this constant rounds a float to an integer. The sum holds that integer in its low bits.
constexpr float kRounder = 12582912.f;

// ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
constexpr float kLn2High = 0.693359375f, kLn2Low = -2.12194440e-4f;

// (exp(r) - 1) / r, by a polynomial that was fitted for r up to half of ln 2.
LTN_INLINE Floats ExpSlope(Floats r) {
  return ((((r * 1.38145988e-3f + 8.36871658e-3f) * r + 4.16683890e-2f) * r + 0.166665211f) * r + 0.49999994f) * r +
         1.f;
}

// Writes x as n ln 2 + r, and returns 2^n exp(r). It reaches 0 and infinity a little early, at -87.7 and 88.4, which
// cannot matter once the result is added to a number of ordinary size.
LTN_INLINE Floats Exp(Floats x) {
  const Floats bounded = Clamp(x, -88, 89);
  // The low bits hold n with the bias of a float's exponent.
  const Floats shifted = bounded * 1.44269504f + (kRounder + 127);
  const Floats whole = shifted - (kRounder + 127);
  const Floats r = bounded - whole * kLn2High - whole * kLn2Low;
  return (ExpSlope(r) * r + 1.f) * reinterpret_cast<Floats>(reinterpret_cast<Bits>(shifted) << 23);
}

// 2^(x * factor), for a power from -127, which gives 0, to 128, which gives infinity. The polynomial was fitted for
// powers up to a half. The factor's rounding changes the result as little as that of `x` does.
LTN_INLINE Floats PowerOfTwo(Floats x, float factor) {
  const Floats shifted = x * factor + (kRounder + 127), r = x * factor - (shifted - (kRounder + 127));
  const Floats slope =
      (((r * 1.32647365e-3f + 9.67151587e-3f) * r + 5.55073375e-2f) * r + 0.24022242f) * r + 0.693146978f;
  return (slope * r + 1.f) * reinterpret_cast<Floats>(reinterpret_cast<Bits>(shifted) << 23);
}

// For an `x` that is not positive.
LTN_INLINE Floats ExpUpToOne(Floats x) { return PowerOfTwo(Max(Splat(-88), x), 1.44269504f); }

// For a result that is used as it is. Near the ends of the range it is the square of a result that is in range.
LTN_INLINE Floats ExpOfAnySize(Floats x) {
  const Ints is_far = Abs(x) > 80.f;
  const Floats value = Exp(is_far ? x * 0.5f : x);
  return is_far ? value * value : value;
}

LTN_INLINE Floats ExpMinusOne(Floats x) { return Abs(x) < 0.34f ? ExpSlope(x) * x : Exp(x) - 1.f; }

// Writes x as 2^n m with m near 1, and sums the series of log m = 2 atanh((m - 1) / (m + 1)).
LTN_INLINE Floats Log(Floats x) {
  constexpr uint32_t kBitsOfRootOfHalf = 0x3f3504f3;
  const Ints is_subnormal = x < 0x1p-126f;
  const Bits bits = reinterpret_cast<Bits>(is_subnormal ? x * 0x1p23f : x) - kBitsOfRootOfHalf;
  const Floats n = __builtin_convertvector((reinterpret_cast<Ints>(bits) >> 23) - (is_subnormal & 23), Floats);
  const Floats m = reinterpret_cast<Floats>((bits & 0x7fffff) + kBitsOfRootOfHalf);
  const Floats s = (m - 1.f) / (m + 1.f), square = s * s;
  const Floats rest = (((square * (2.f / 9) + 2.f / 7) * square + 2.f / 5) * square + 2.f / 3) * square;
  const Floats value = n * kLn2High + (s + s + (s * rest + n * kLn2Low));
  return x > 0.f ? (x < kInfinity ? value : x) : x == 0.f ? Splat(-kInfinity) : Splat(__builtin_nanf(""));
}

// The quotient makes up for the digits of x that the sum loses.
LTN_INLINE Floats LogOfOnePlus(Floats x) {
  const Floats sum = 1.f + x;
  return sum == 1.f ? x : sum == kInfinity ? sum : Log(sum) * (x / (sum - 1.f));
}

LTN_INLINE Floats SquareRoot(Floats x) {
#if defined(__AVX512F__)
  return _mm512_maskz_sqrt_ps(0xffff, x);
#elif defined(__AVX2__)
  return _mm256_sqrt_ps(x);
#else
  return Floats{__builtin_sqrtf(x[0]), __builtin_sqrtf(x[1]), __builtin_sqrtf(x[2]), __builtin_sqrtf(x[3])};
#endif
}

LTN_INLINE Floats Sigmoid(Floats x) { return 1.f / (1.f + Exp(-x)); }

// x * sigmoid(y), where `x` is NaN if `y` is. The bits of `y` are clamped as integers, which spares the multipliers.
LTN_INLINE Floats TimesSigmoid(Floats x, Floats y) {
  const Ints up_to_highest = Min(reinterpret_cast<Ints>(y), reinterpret_cast<Ints>(Splat(88)));
  const Bits bounded = Min(reinterpret_cast<Bits>(up_to_highest), reinterpret_cast<Bits>(Splat(-89)));
  return x / (1.f + PowerOfTwo(reinterpret_cast<Floats>(bounded), -1.44269504f));
}

// Near zero the exponential formula loses digits to cancellation, so a Taylor series is used there.
LTN_INLINE Floats Tanh(Floats x) {
  const Floats square = x * x;
  const Floats series =
      x + x * square * (((square * (62.f / 2835) - 17.f / 315) * square + 2.f / 15) * square - 1.f / 3);
  return square < 0.09f ? series : 1.f - 2.f / (1.f + Exp(x + x));
}

// The chance that a standard normal number exceeds `z`, which is not negative, to within 1e-7. The polynomial was
// fitted to its base-2 logarithm, and falls without end.
LTN_INLINE Floats NormalTail(Floats z) {
  const Floats high =
      (((z * -2.83491084e-6f + 3.93776689e-5f) * z - 1.86180142e-4f) * z - 1.3693659e-4f) * z + 7.06342039e-3f;
  const Floats power = Max(Splat(-127), (((high * z - 5.24961785e-2f) * z - 0.459208197f) * z - 1.15110521f) * z - 1.f);
  return PowerOfTwo(power, 1);
}

LTN_INLINE Floats Gelu(Floats x) {
  const Floats tail = NormalTail(Abs(x));
  return x * (reinterpret_cast<Ints>(x) < 0 ? tail : 1.f - tail);
}

// Near zero, where the formula for the tail loses digits, a Taylor series is used.
LTN_INLINE Floats Erf(Floats x) {
  const Floats square = x * x, size = 1.f - 2.f * NormalTail(Abs(x) * 1.41421356f);
  const Floats series =
      ((((square * (-1.f / 1320) + 1.f / 216) * square - 1.f / 42) * square + 0.1f) * square - 1.f / 3) * square;
  return square < 0.25f ? (series * x + x) * 1.12837917f : x < 0.f ? -size : size;
}

// (1 + tanh(u)) / 2 is the sigmoid of 2u.
LTN_INLINE Floats TanhGelu(Floats x) { return TimesSigmoid(x, x * (x * x * 0.0713548163f + 1.59576912f)); }

// tanh(log(1 + e)) is n / (n + 2), where n is e (e + 2). From 20 on, that quotient is 1.
LTN_INLINE Floats Mish(Floats x) {
  const Floats e = Exp(Min(Splat(20), x)), n = e * (e + 2.f);
  return x * (n / (n + 2.f));
}

}  // namespace ltn::LTN_ISA
