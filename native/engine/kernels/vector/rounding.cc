// Rounds the rows of an IntegerProduct to 8 bits, block by block. Beside an outlier, 8 bits would lose the ordinary
// numbers of its block, so outliers are taken out first.
#include "engine/kernels/vector/formats.h"
#include "engine/kernels/vector/functions.h"

namespace ltn::LTN_ISA {
namespace {

Floats Magnitude(Floats x) { return AsFloats(AsWords(x) & 0x7fffffff); }

Floats NeighboursSwapped(Floats x) {
  using Pairs = uint64_t __attribute__((vector_size(sizeof(Floats))));
  const Pairs pairs = reinterpret_cast<Pairs>(x);
  return reinterpret_cast<Floats>(pairs >> 32 | pairs << 32);
}

void StoreLowBytes(int8_t* to, Words words) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  const __m256i low = reinterpret_cast<__m256i>(words & 255);
  const __m128i halves = _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1));
  const int64_t bytes = _mm_cvtsi128_si64(_mm_packus_epi16(halves, halves));
#else
  using Bytes = uint8_t __attribute__((vector_size(kLanes)));
  const Bytes bytes = __builtin_convertvector(words, Bytes);
#endif
  __builtin_memcpy(to, &bytes, kLanes);
}

// The largest magnitude of a number, or of the sum of a pair. x64 adds each pair's products in 16 bits, so with codes
// of up to 255 the two levels may add up to only 128.
LTN_INLINE float ReachOf(const float* numbers, int64_t length) {
  Floats largest{};
  for (int64_t k = 0; k < length; k += kLanes) {
    const Floats x = Load(numbers + k);
    largest = Max(largest, Max(Magnitude(x), Magnitude(x + NeighboursSwapped(x))));
  }
  return Largest(largest);
}

// NaN or an infinity makes the block's sum NaN, which reaches every result of its row.
LTN_INLINE void RoundBlock(const float* numbers, int64_t length, float reach, RoundedBlock& to) {
  const float step = Max(reach / 127, 0x1p-126f), steps_in_one = 1 / step;
  Floats sum{};
  for (int64_t k = 0; k < length; k += kLanes) {
    const Floats shifted = Load(numbers + k) * steps_in_one + kRounder;
    sum += shifted - kRounder;
    StoreLowBytes(to.levels + k, AsWords(shifted));
  }
  to.step = step, to.sum = Sum(sum);
}

// A bit for each number whose magnitude is above the limit.
uint64_t PositionsAbove(const float* numbers, int64_t length, float limit) {
  uint64_t found = 0;
  for (int64_t k = 0; k < length; k += kLanes) {
    const Ints is_above = Magnitude(Load(numbers + k)) > limit;
#if defined(__AVX512F__)
    const uint64_t bits = _mm512_movepi32_mask(reinterpret_cast<__m512i>(is_above));
#elif defined(__AVX2__)
    const uint64_t bits = _mm256_movemask_ps(reinterpret_cast<__m256>(is_above));
#else
    const uint64_t bits = vaddvq_s32(is_above & Ints{1, 2, 4, 8});
#endif
    found |= bits << k;
  }
  return found;
}

// The sum runs in 16 strands on every processor, so that all find the same outliers.
float MeanMagnitude(const float* row, int64_t depth) {
  constexpr int kVectors = 16 / kLanes;
  Floats sums[kVectors] = {};
  for (int64_t k = 0; k < depth; k += 16) {
    LTN_UNROLLED for (int v = 0; v < kVectors; ++v) {
      if (k + v * kLanes < depth) sums[v] += Magnitude(Load(row + k + v * kLanes, depth - k - v * kLanes));
    }
  }
  for (int half = kVectors / 2; half > 0; half /= 2) {
    for (int v = 0; v < half; ++v) sums[v] += sums[v + half];
  }
  return Sum(sums[0]) / depth;
}

void RoundRow(const float* row, int64_t depth, int64_t block, int64_t index, const RoundedRows& to) {
  const float ordinary = kOutlierRatio * MeanMagnitude(row, depth);
  Outlier* outlier = to.outliers + index * (to.most_outliers + 1);
  const Outlier* const full = outlier + to.most_outliers;
  for (uint32_t number = 0; number * block < depth; ++number) {
    const float* numbers = row + number * block;
    const int64_t length = Min(block, depth - number * block), padded = CeilDivide(length, 16) * 16;
    float copy[kMaxBlock];
    const auto use_copy = [&] {
      for (int64_t k = 0; k < padded; k += kLanes) Store(copy + k, Load(numbers + k, Max<int64_t>(length - k, 0)));
      numbers = copy;
    };
    // The loops read whole vectors, and the product whole words.
    if (length < padded) use_copy();
    float reach = ReachOf(numbers, padded);
    if (reach > ordinary) {
      use_copy();
      for (uint64_t found = PositionsAbove(copy, padded, ordinary); found != 0 && outlier < full; found &= found - 1) {
        const uint32_t position = __builtin_ctzll(found);
        *outlier++ = {copy[position], number, position};
        copy[position] = 0;
      }
      reach = ReachOf(copy, padded);
    }
    RoundBlock(numbers, padded, reach, to.blocks[number * to.count + index]);
  }
  outlier->value = 0;
}

}  // namespace

void AddRounding(VectorKernels& kernels) { kernels.round_row = RoundRow; }

}  // namespace ltn::LTN_ISA
