// The matrix product of uint8 inputs and int8 weights, tiled as in product.cc.
#include "engine/kernels/vector/functions.h"

namespace ltn::LTN_ISA {

#ifdef __x86_64__
namespace {

// Adds the four products of each lane's bytes to that lane. Without VNNI, pairs of products are summed in 16 bits.
template <bool kHasVnni>
LTN_INLINE Ints AddProductsOfBytes(Ints sums, Ints inputs, Ints weights) {
#ifdef __AVX512F__
  if constexpr (kHasVnni) {
    // Inline assembly avoids enabling VNNI for the file, where the compiler might use it on CPUs that lack it.
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(inputs), "v"(weights));
    return sums;
  }
  const __m512i pairs = _mm512_maddubs_epi16(reinterpret_cast<__m512i>(inputs), reinterpret_cast<__m512i>(weights));
  return sums + reinterpret_cast<Ints>(_mm512_madd_epi16(pairs, _mm512_set1_epi16(1)));
#else
  const __m256i pairs = _mm256_maddubs_epi16(reinterpret_cast<__m256i>(inputs), reinterpret_cast<__m256i>(weights));
  return sums + reinterpret_cast<Ints>(_mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
#endif
}

// AVX2 gets fewer rows, because it needs two of its sixteen registers for intermediate results.
constexpr int kInt8TileRows = kLanes == 8 ? 4 : 6;

template <bool kHasVnni, int kRows, int kVectors>
[[gnu::noinline]] void SumInt8Tile(const Int8Product& product, int64_t first_row, int64_t first_column, uintptr_t ahead,
                                   int64_t step, float* tile) {
  const int64_t depth = product.depth;
  const int8_t* weights = product.panels + first_column * depth;
  const uint8_t* inputs = product.rows + first_row * depth;
  Ints sums[kRows][kVectors] = {};
  for (int64_t k = 0; k < depth; k += 4, weights += kVectors * sizeof(Ints), ahead += 2 * step) {
    __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, 2);
    if (kLanes > 8) __builtin_prefetch(reinterpret_cast<const void*>(ahead + step), 0, 2);
    Ints row[kVectors];
    LTN_UNROLLED for (int v = 0; v < kVectors; ++v) row[v] = Load<Ints>(weights + v * sizeof(Ints));
    LTN_UNROLLED for (int r = 0; r < kRows; ++r) {
      const Ints four = Load<int32_t>(inputs + r * depth + k) - Ints{};
      LTN_UNROLLED for (int v = 0; v < kVectors; ++v) sums[r][v] =
          AddProductsOfBytes<kHasVnni>(sums[r][v], four, row[v]);
    }
  }
  LTN_UNROLLED for (int r = 0; r < kRows; ++r) {
    const RowScale scale = product.row_scales[first_row + r];
    LTN_UNROLLED for (int v = 0; v < kVectors; ++v) {
      const Ints centred = sums[r][v] - scale.zero * Load<Ints>(product.column_sums + first_column + v * kLanes);
      Store(tile + r * kPanelWidth + v * kLanes, __builtin_convertvector(centred, Floats) * scale.step);
    }
  }
}

template <bool kHasVnni>
void MultiplyInt8(const Int8Product& product, int64_t panel, int64_t row, int64_t end_row) {
  const int64_t first_column = panel * kPanelWidth;
  const int64_t columns = Min<int64_t>(kPanelWidth, product.columns - first_column);
  const int64_t tiles = CeilDivide(end_row - row, kInt8TileRows);
  const int64_t step = Min<int64_t>(CeilDivide(4 * kPanelWidth, 2 * tiles), 64);
  auto ahead = reinterpret_cast<uintptr_t>(product.panels) + (first_column + kPanelWidth) * product.depth;
  alignas(64) float tile[kInt8TileRows * kPanelWidth];
  for (int64_t left = tiles; left > 0; --left, ahead += product.depth / 2 * step) {
    const int64_t height = CeilDivide(end_row - row, left);
    WithFixed<kPanelVectors>(CeilDivide(columns, kLanes), [&](auto vectors) {
      WithFixed<kInt8TileRows>(height, [&](auto rows) {
        SumInt8Tile<kHasVnni, rows.value, decltype(vectors)::value>(product, row, first_column, ahead, step, tile);
      });
    });
    Finish(tile, kPanelWidth, height, columns, row, first_column, product.to);
    row += height;
  }
}

// The range always includes zero, so zero is represented exactly. A row with NaN or an infinity gets a step of NaN.
RowScale Quantize(const float* row, int64_t length, uint8_t* bytes) {
  Floats highest{}, lowest{}, poison{};
  for (int64_t index = 0; index < length; index += kLanes) {
    const Floats x = Load(row + index, length - index);
    highest = Max(highest, x), lowest = Min(lowest, x), poison += x - x;
  }
  const float below = Largest(-lowest);
  const float step = Max(Largest(highest) / 255 + below / 255, 1e-37f) + Sum(poison);
  const float zero = step == step ? below / step + kRounder - kRounder : 0;
  const float steps_in_one = 1 / step;
  for (int64_t index = 0; index < length; index += kLanes) {
    const Floats level = Clamp(Load(row + index, length - index) * steps_in_one + zero, 0, 255) + kRounder;
    using Bytes = uint8_t __attribute__((vector_size(kLanes)));
#ifdef __AVX512F__
    const Bytes packed = __builtin_convertvector(reinterpret_cast<Ints>(level), Bytes);
#else
    const __m256i words = reinterpret_cast<__m256i>(reinterpret_cast<Ints>(level) & 255);
    const __m128i halves = _mm_packus_epi32(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
    const Bytes packed = reinterpret_cast<Bytes>(_mm_cvtsi128_si64(_mm_packus_epi16(halves, halves)));
#endif
    __builtin_memcpy(bytes + index, &packed, kLanes);
  }
  return {step, static_cast<int32_t>(zero)};
}

}  // namespace

void AddInt8Products(VectorKernels& kernels) {
  const bool has_vnni = kLanes == 16 && __builtin_cpu_supports("avx512vnni");
  kernels.multiply_int8 = has_vnni ? MultiplyInt8<true> : MultiplyInt8<false>;
  // Two products of 255 and 64 just fit in 16 bits.
  kernels.int8_limit = has_vnni ? 127 : 64;
  kernels.quantize = Quantize;
}
#else
void AddInt8Products(VectorKernels&) {}
#endif

}  // namespace ltn::LTN_ISA
