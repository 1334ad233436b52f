// The matrix kernel in GCC's portable vectors. `Isa` gives their width, and how many of them a row of a tile has.
#pragma once

#include <cstring>

#include "engine/kernels/gemm/gemm.h"

namespace ltn {

// Each function below is inlined into one that is compiled for the right instruction set, so none has an ABI.
#pragma GCC diagnostic ignored "-Wpsabi"
#define LTN_INLINE [[gnu::always_inline]] inline
#define LTN_UNROLLED _Pragma("GCC unroll 8")

constexpr int kTileRows = 6;
constexpr int kFloatsInLine = 16;

template <class Isa>
struct PanelKernel {
  using Floats = typename Isa::Floats;
  using Ints = typename Isa::Ints;
  static constexpr int kWidth = Isa::kLanes * Isa::kVectors;

  LTN_INLINE static Floats Load(const float* from) {
    Floats loaded;
    std::memcpy(&loaded, from, sizeof loaded);
    return loaded;
  }

  // Masks come from sign bits: compilers split a comparison into scalars before they see the instruction set.
  LTN_INLINE static Ints Bits(const Floats& x) { return __builtin_bit_cast(Ints, x); }
  LTN_INLINE static Floats FromBits(const Ints& bits) { return __builtin_bit_cast(Floats, bits); }
  LTN_INLINE static Ints Magnitude(const Floats& x) { return Bits(x) & 0x7fffffff; }

  LTN_INLINE static Floats Relu(const Floats& x) {
    const Ints is_nan = (0x7f800000 - Magnitude(x)) >> 31;
    return FromBits(Bits(x) & (~(Bits(x) >> 31) | is_nan));
  }

  // For -87 < x <= 0: 2^n times the Taylor series of the remainder.
  LTN_INLINE static Floats Exp(const Floats& x) {
    const Ints power = __builtin_convertvector(x * 1.44269504f - 0.5f, Ints);
    const Floats whole = __builtin_convertvector(power, Floats);
    const Floats r = x - whole * 0.693359375f + whole * 2.12194440e-4f;
    const Floats tail = (((r * (1.f / 5040) + 1.f / 720) * r + 1.f / 120) * r + 1.f / 24) * r + 1.f / 6;
    return (((tail * r + 0.5f) * r + 1.f) * r + 1.f) * FromBits((power + 127) << 23);
  }

  // erf by Abramowitz and Stegun's formula 7.1.26, whose error of 1.5e-7 is that of LibTorch's own vector erf.
  LTN_INLINE static Floats Gelu(const Floats& x) {
    constexpr int32_t kBitsOfTwelve = 0x41400000;
    const Ints excess = Magnitude(x) - kBitsOfTwelve;
    const Floats z = FromBits(kBitsOfTwelve + (excess & (excess >> 31))) * 0.70710678f;
    const Floats t = 1.f / (z * 0.3275911f + 1.f);
    const Floats series =
        ((((t * 1.061405429f - 1.453152027f) * t + 1.421413741f) * t - 0.284496736f) * t + 0.254829592f) * t;
    const Floats erf = FromBits(Bits(1.f - series * Exp(-z * z)) ^ (Bits(x) & INT32_MIN));
    return x * 0.5f * (erf + 1.f);
  }

  // `ahead` walks through weights that are needed later, so that memory works while the multipliers do.
  template <int kRows>
  LTN_INLINE static void Sum(const float* input, const float* weights, const float* ahead, int64_t depth, float* tile) {
    Floats sums[kRows][Isa::kVectors] = {};
    for (int64_t k = 0; k < depth; ++k) {
      __builtin_prefetch(ahead + k * kFloatsInLine, 0, 2);
      Floats row[Isa::kVectors];
      LTN_UNROLLED for (int v = 0; v < Isa::kVectors; ++v) row[v] = Load(weights + k * kWidth + v * Isa::kLanes);
      LTN_UNROLLED for (int r = 0; r < kRows; ++r) {
        LTN_UNROLLED for (int v = 0; v < Isa::kVectors; ++v) sums[r][v] += row[v] * input[r * depth + k];
      }
    }
    LTN_UNROLLED for (int r = 0; r < kRows; ++r) {
      LTN_UNROLLED for (int v = 0; v < Isa::kVectors; ++v) {
        const Floats sum = sums[r][v];
        std::memcpy(tile + r * kWidth + v * Isa::kLanes, &sum, sizeof sum);
      }
    }
  }

  LTN_INLINE static void Finish(const MatrixProduct& product, const float* sums, int64_t row, int64_t first_column) {
    for (int lane = 0; lane < kWidth && first_column + lane < product.columns; lane += Isa::kLanes) {
      const int64_t column = first_column + lane;
      const int64_t place = row * product.columns + column;
      const bool whole = column + Isa::kLanes <= product.columns;
      const size_t last_bytes = (product.columns - column) * sizeof(float);
      Floats value = Load(sums + lane) + Load(product.bias + column);
      if (product.residual != nullptr && whole) {
        value += Load(product.residual + place);
      } else if (product.residual != nullptr) {
        float part[Isa::kLanes] = {};
        std::memcpy(part, product.residual + place, last_bytes);
        value += Load(part);
      }
      if (product.activation == Activation::kRelu) value = Relu(value);
      if (product.activation == Activation::kGelu) value = Gelu(value);
      if (whole) {
        std::memcpy(product.output + place, &value, sizeof value);
      } else {
        const Floats part = value;
        std::memcpy(product.output + place, &part, last_bytes);
      }
    }
  }

  LTN_INLINE static void Multiply(const MatrixProduct& product, int64_t panel, int64_t row, int64_t end_row) {
    const int64_t depth = product.depth;
    const float* weights = product.weights + panel * depth * kWidth;
    const bool has_next = (panel + 1) * kWidth < product.columns;
    alignas(64) float tile[kTileRows * kWidth];
    // Tiles of even height, since a last tile of one row would wait for its own sums.
    for (int64_t left = (end_row - row + kTileRows - 1) / kTileRows; left > 0; --left) {
      const int64_t rows = (end_row - row + left - 1) / left;
      const int64_t slice = kWidth / kFloatsInLine - left;
      const float* ahead = has_next && slice >= 0 ? weights + depth * (kWidth + slice * kFloatsInLine) : weights;
      const float* input = product.input + row * depth;
      if (rows == 6) Sum<6>(input, weights, ahead, depth, tile);
      if (rows == 5) Sum<5>(input, weights, ahead, depth, tile);
      if (rows == 4) Sum<4>(input, weights, ahead, depth, tile);
      if (rows == 3) Sum<3>(input, weights, ahead, depth, tile);
      if (rows == 2) Sum<2>(input, weights, ahead, depth, tile);
      if (rows == 1) Sum<1>(input, weights, ahead, depth, tile);
      for (int64_t r = 0; r < rows; ++r) Finish(product, tile + r * kWidth, row++, panel * kWidth);
    }
  }
};

#undef LTN_INLINE
#undef LTN_UNROLLED

}  // namespace ltn
