// Vector primitives for the instruction set that this file is being compiled for, which LTN_ISA names.
//
// Code in this folder must not use the standard library's templates. The linker keeps one copy of each instantiation,
// and might keep one with instructions that the CPU lacks.
#pragma once

#include <cstdint>

#include "engine/kernels/vector/kernels.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#define LTN_INLINE [[gnu::always_inline]] inline
#define LTN_UNROLLED _Pragma("GCC unroll 16")

namespace ltn::LTN_ISA {

// A tile of six rows by one panel fills three quarters of the registers with sums, leaving room for a row of weights.
#if defined(__AVX512F__)
constexpr int kLanes = 16;
constexpr int kPanelVectors = 4;
#elif defined(__AVX2__)
constexpr int kLanes = 8;
constexpr int kPanelVectors = 2;
#else
constexpr int kLanes = 4;
constexpr int kPanelVectors = 4;
#endif
constexpr int kPanelWidth = kLanes * kPanelVectors;
constexpr float kInfinity = __builtin_inff();

using Floats = float __attribute__((vector_size(4 * kLanes)));
using Ints = int32_t __attribute__((vector_size(4 * kLanes)));

template <class Value>
LTN_INLINE Value Min(Value a, Value b) {
  return a < b ? a : b;
}

template <class Value>
LTN_INLINE Value Max(Value a, Value b) {
  return a > b ? a : b;
}

LTN_INLINE int64_t CeilDivide(int64_t count, int64_t size) { return (count + size - 1) / size; }

LTN_INLINE Floats Splat(float value) { return value - Floats{}; }

template <class Vector = Floats>
LTN_INLINE Vector Load(const void* from) {
  Vector loaded;
  __builtin_memcpy(&loaded, from, sizeof loaded);
  return loaded;
}

LTN_INLINE void Store(float* to, Floats value) { __builtin_memcpy(to, &value, sizeof value); }

// A mask with all bits set in the first `count` lanes.
LTN_INLINE Ints FirstLanes(int64_t count) {
  static constexpr int32_t kNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return Load<Ints>(kNumbers) < static_cast<int32_t>(Min<int64_t>(count, kLanes));
}

// These overloads access at most `count` numbers. Load fills the remaining lanes with zeros.
LTN_INLINE Floats Load(const float* from, int64_t count) {
  if (count >= kLanes) [[likely]]
    return Load(from);
#if defined(__AVX512F__)
  return _mm512_maskz_loadu_ps((1 << count) - 1, from);
#elif defined(__AVX2__)
  return _mm256_maskload_ps(from, reinterpret_cast<__m256i>(FirstLanes(count)));
#else
  Floats loaded{};
  __builtin_memcpy(&loaded, from, count * sizeof(float));
  return loaded;
#endif
}

LTN_INLINE void Store(float* to, Floats value, int64_t count) {
  if (count >= kLanes) [[likely]]
    return Store(to, value);
#if defined(__AVX512F__)
  _mm512_mask_storeu_ps(to, (1 << count) - 1, value);
#elif defined(__AVX2__)
  // AMD's processors take some twenty steps for a masked store.
  __m128 rest = _mm256_castps256_ps128(value);
  if (count & 4) _mm_storeu_ps(to, rest), to += 4, rest = _mm256_extractf128_ps(value, 1);
  if (count & 2) _mm_storeu_si64(to, _mm_castps_si128(rest)), to += 2, rest = _mm_movehl_ps(rest, rest);
  if (count & 1) _mm_store_ss(to, rest);
#else
  __builtin_memcpy(to, &value, count * sizeof(float));
#endif
}

// Lane i of the result is lane order[i] of `x`, modulo the number of lanes.
LTN_INLINE Floats Shuffle(Floats x, Ints order) {
#ifdef __clang__
  Floats mixed;
  for (int lane = 0; lane < kLanes; ++lane) mixed[lane] = x[order[lane] % kLanes];
  return mixed;
#else
  return __builtin_shuffle(x, order);
#endif
}

// Reduces the lanes to one number by a balanced tree of `combine`.
template <class Combine>
LTN_INLINE float Reduce(Floats x, Combine combine) {
  using Four = float __attribute__((vector_size(16)));
  Four quarters[kLanes / 4];
  __builtin_memcpy(quarters, &x, sizeof x);
  LTN_UNROLLED for (int half = kLanes / 8; half > 0; half /= 2) {
    LTN_UNROLLED for (int index = 0; index < half; ++index) quarters[index] =
        combine(quarters[index], quarters[index + half]);
  }
  return combine(combine(quarters[0][0], quarters[0][2]), combine(quarters[0][1], quarters[0][3]));
}

LTN_INLINE float Sum(Floats x) {
  return Reduce(x, [](auto a, auto b) { return a + b; });
}
LTN_INLINE float Largest(Floats x) {
  return Reduce(x, [](auto a, auto b) { return Max(a, b); });
}

// A compile-time integer, in place of std::integral_constant.
template <int kNumber>
struct Fixed {
  static constexpr int value = kNumber;
};

// Calls `use` with Fixed<number>, for a number from 1 to kMost.
template <int kMost, class Use>
LTN_INLINE void WithFixed(int64_t number, const Use& use) {
  if constexpr (kMost > 1) {
    if (number < kMost) return WithFixed<kMost - 1>(number, use);
  }
  use(Fixed<kMost>());
}

// A cursor for prefetching. It may run past the end of the weights, which is harmless for a prefetch.
struct Lookahead {
  uintptr_t address;
  int64_t step;
};

// How far ahead a loop that reads each weight once should prefetch.
constexpr int64_t kReadAheadWords = 512;

// Prefetches the memory that Finish will access, so that it arrives while the sums are being computed.
LTN_INLINE void FetchDestination(int64_t rows, int64_t columns, int64_t first_row, int64_t first_column,
                                 const Destination& to) {
  constexpr int64_t kFloatsInLine = 16;
  for (int64_t row = first_row; row < first_row + rows; ++row) {
    for (int64_t column = first_column; column < first_column + columns; column += kFloatsInLine) {
      __builtin_prefetch(to.output + row * to.stride + column, 1);
      if (to.use != Destination::kUnused) __builtin_prefetch(to.other + row * to.other_stride + column);
    }
  }
}

void Finish(const float* sums, int64_t stride, int64_t rows, int64_t columns, int64_t first_row, int64_t first_column,
            const Destination& to);

// Each source file fills in its own entries of the table.
void AddProducts(VectorKernels& kernels);
void AddIntegerProducts(VectorKernels& kernels);
void AddRounding(VectorKernels& kernels);
void AddFormats(VectorKernels& kernels);
void AddNarrowGroups(VectorKernels& kernels);
void AddWinograd(VectorKernels& kernels);
void AddPixelKernels(VectorKernels& kernels);
void AddElementwise(VectorKernels& kernels);
void AddCopies(VectorKernels& kernels);
void AddRowKernels(VectorKernels& kernels);

}  // namespace ltn::LTN_ISA
