// Reads and writes the words of each format that encoding.h lists.
//
// A format gives `Number(word, index)`, and the inverse `Bits(number, index)`. `Bits` need not be right for a number
// that the format cannot hold, since the packer reads each word back.
#pragma once

#include "engine/kernels/vector/isa.h"

#ifdef __aarch64__
#include <arm_neon.h>
#endif

namespace ltn::LTN_ISA {

using Words = uint32_t __attribute__((vector_size(4 * kLanes)));

LTN_INLINE Floats AsFloats(Words bits) { return reinterpret_cast<Floats>(bits); }
LTN_INLINE Words AsWords(Floats numbers) { return reinterpret_cast<Words>(numbers); }

template <WeightFormat kFormat>
struct Format {
  static constexpr int kBits = FactsOf(kFormat).bits;
  static constexpr int kInWord = 32 / kBits;
  static constexpr bool kHasBlocks = FactsOf(kFormat).has_blocks;
};

struct Float32 : Format<WeightFormat::kFloat32> {
  LTN_INLINE static Floats Number(Words word, int) { return AsFloats(word); }
  LTN_INLINE static Words Bits(Floats number, int) { return AsWords(number); }
};

// A bfloat16 is the upper half of a float32.
struct BFloat16 : Format<WeightFormat::kBFloat16> {
  LTN_INLINE static Floats Number(Words word, int index) { return AsFloats(index ? word & 0xffff0000 : word << 16); }
  LTN_INLINE static Words Bits(Floats number, int index) { return AsWords(number) >> 16 << 16 * index; }
};

struct Float16 : Format<WeightFormat::kFloat16> {
  LTN_INLINE static Floats Number(Words word, int index) {
#if defined(__AVX512F__)
    return _mm512_maskz_cvtph_ps(0xffff,
                                 _mm512_maskz_cvtepi32_epi16(0xffff, reinterpret_cast<__m512i>(word >> 16 * index)));
#elif defined(__AVX2__)
    const __m256i lows_first = _mm256_broadcastsi128_si256(_mm_set_epi64x(0x0f0e0b0a07060302, 0x0d0c090805040100));
    const __m256i apart =
        _mm256_permute4x64_epi64(_mm256_shuffle_epi8(reinterpret_cast<__m256i>(word), lows_first), 0b11011000);
    return _mm256_cvtph_ps(index ? _mm256_extracti128_si256(apart, 1) : _mm256_castsi256_si128(apart));
#else
    return vcvt_f32_f16(vreinterpret_f16_u16(vmovn_u32(word >> 16 * index)));
#endif
  }

  // Scaling moves the exponent to float16's bias, and makes its subnormal numbers subnormal in float32 too.
  LTN_INLINE static Words Bits(Floats number, int index) {
    const Words scaled = AsWords(number * 0x1p-112f);
    return ((scaled >> 16 & 0x8000) | (scaled >> 13 & 0x7fff)) << 16 * index;
  }
};

// Unsigned codes. A shift and a mask give four neighbours, one in each byte.
template <WeightFormat kFormat>
struct Codes : Format<kFormat> {
  using Format<kFormat>::kBits;
  static constexpr uint32_t kLargest = (1 << kBits) - 1;

  LTN_INLINE static int ShiftOf(int index) { return index / 4 * kBits + index % 4 * 8; }

  LTN_INLINE static Floats Number(Words word, int index) {
    return __builtin_convertvector(reinterpret_cast<Ints>(word >> ShiftOf(index) & kLargest), Floats);
  }

  LTN_INLINE static Words Bits(Floats number, int index) {
    return (reinterpret_cast<Words>(__builtin_convertvector(number, Ints)) & kLargest) << ShiftOf(index);
  }

  LTN_INLINE static Ints Quad(Words word, int quad) {
    return reinterpret_cast<Ints>(word >> quad * kBits & kLargest * 0x01010101);
  }
};

using Int8 = Codes<WeightFormat::kInt8>;
using Int4 = Codes<WeightFormat::kInt4>;

// Calls `use` with an object of the format's type.
template <class Use>
LTN_INLINE auto WithFormat(WeightFormat format, const Use& use) {
  switch (format) {
    case WeightFormat::kBFloat16:
      return use(BFloat16());
    case WeightFormat::kFloat16:
      return use(Float16());
    case WeightFormat::kInt8:
      return use(Int8());
    case WeightFormat::kInt4:
      return use(Int4());
    case WeightFormat::kFloat32:
      break;
  }
  return use(Float32());
}

struct BlockHeader {
  Floats scale;
  Floats zero;
};

// Reads the header of a vector of columns, in a panel of this width.
LTN_INLINE BlockHeader ReadHeader(const uint32_t* words, const Encoding& encoding, int64_t width) {
  const Words first = Load<Words>(words);
  if (encoding.header_words == 2) return {AsFloats(first), Load(words + width)};
  return {BFloat16::Number(first, 1), BFloat16::Number(first, 0)};
}

template <class Format>
LTN_INLINE int64_t WordsInBlock(const Encoding& encoding) {
  return encoding.header_words + static_cast<uint64_t>(encoding.block) / Format::kInWord;
}

// Calls use(k, weights) for each row of a panel from `first`, which is a multiple of kMostInWord, to `end`.
template <class Format, int kVectors, class Use>
LTN_INLINE void ForEachRow(const uint32_t* panel, const Encoding& encoding, int64_t first, int64_t end,
                           const Use& use) {
  constexpr int64_t kWidth = kVectors * kLanes;
  for (int64_t k = first; k < end;) {
    const uint32_t* words = panel + k / Format::kInWord * kWidth;
    int64_t stop = end;
    [[maybe_unused]] BlockHeader headers[kVectors];
    if constexpr (Format::kHasBlocks) {
      words = panel + k / encoding.block * WordsInBlock<Format>(encoding) * kWidth;
      LTN_UNROLLED for (int v = 0; v < kVectors; ++v) headers[v] = ReadHeader(words + v * kLanes, encoding, kWidth);
      words += (encoding.header_words + k % encoding.block / Format::kInWord) * kWidth;
      stop = Min(end, k - k % encoding.block + encoding.block);
    }
    for (; k < stop; k += Format::kInWord, words += kWidth) {
      __builtin_prefetch(words + kReadAheadWords, 0, 0);
      LTN_UNROLLED for (int index = 0; index < Format::kInWord; ++index) {
        if (k + index == stop) break;
        Floats weights[kVectors];
        LTN_UNROLLED for (int v = 0; v < kVectors; ++v) {
          weights[v] = Format::Number(Load<Words>(words + v * kLanes), index);
          if constexpr (Format::kHasBlocks) weights[v] = (weights[v] - headers[v].zero) * headers[v].scale;
        }
        use(k + index, weights);
      }
    }
  }
}

void Decode(const uint32_t* panel, const Encoding& encoding, int64_t width, int64_t first, int64_t end, float* to);

}  // namespace ltn::LTN_ISA
