// The product of inputs that are rounded to 8 bits and weights in int8 or int4, tiled as in product.cc. The sums within
// a block are exact, so every processor gives the same bits.
#include "engine/kernels/vector/formats.h"

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace ltn::LTN_ISA {
namespace {

// For each lane, a sum of products of signed inputs and unsigned codes, which are added four at a time. With kHasDot,
// the processor has one instruction for that. Inline assembly avoids enabling it for the file, where the compiler
// might use it on processors that lack it. `Total` takes the sum of the inputs.
#ifdef __x86_64__
template <class Format, bool kHasDot>
struct QuadSums {
  // A block's products with four-bit codes fit in 16 bits, so they are widened only at its end.
  static constexpr bool kIsNarrow = !kHasDot && Format::kBits == 4;

  // Given intrinsics in place of assembly, GCC reorders the additions and runs out of registers.
  LTN_INLINE void Add(Ints inputs, Ints codes) {
    Ints pairs;
    if constexpr (kHasDot) {
      asm("vpdpbusd %1, %2, %0" : "+v"(total) : "v"(inputs), "v"(codes));
    } else if constexpr (kIsNarrow) {
      asm("vpmaddubsw %2, %3, %1; vpaddw %1, %0, %0" : "+v"(total), "=&v"(pairs) : "v"(inputs), "v"(codes));
    } else {
      asm("vpmaddubsw %2, %3, %1; vpmaddwd %4, %1, %1; vpaddd %1, %0, %0"
          : "+v"(total), "=&v"(pairs)
          : "v"(inputs), "v"(codes), "v"(Ones()));
    }
  }

  LTN_INLINE Ints Total(float) {
    if constexpr (kIsNarrow) asm("vpmaddwd %1, %0, %0" : "+v"(total) : "v"(Ones()));
    return total;
  }

  LTN_INLINE static Ints Ones() { return 0x10001 - Ints{}; }

  Ints total{};
};

bool HasDot() { return __builtin_cpu_supports("avx512vnni"); }
constexpr bool kMayHaveDot = kLanes == 16;
#else
// NEON multiplies only signed bytes by signed ones, so eight-bit codes are lowered by 128.
template <class Format, bool kHasDot>
struct QuadSums {
  static constexpr int8_t kOffset = Format::kBits == 8 ? -128 : 0;

  LTN_INLINE void Add(Ints inputs, Ints codes) {
    const int8x16_t x = vreinterpretq_s8_s32(inputs), w = vreinterpretq_s8_s32(codes) ^ kOffset;
    if constexpr (kHasDot) {
      asm(".arch armv8.2-a+dotprod\n sdot %0.4s, %1.16b, %2.16b" : "+w"(total) : "w"(x), "w"(w));
    } else {
      total = vpadalq_s16(total, vpaddq_s16(vmull_s8(vget_low_s8(x), vget_low_s8(w)), vmull_high_s8(x, w)));
    }
  }

  // Casting NaN to an integer is undefined, unlike the instruction.
  LTN_INLINE Ints Total(float sum) const { return total - kOffset * vcvtq_s32_f32(Splat(sum)); }

  Ints total{};
};

#ifdef __linux__
bool HasDot() { return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0; }
#else
// Every Apple processor that runs macOS has it.
bool HasDot() { return true; }
#endif
constexpr bool kMayHaveDot = true;
#endif

constexpr int kIntegerTileRows = 6;

// Adds one block's products to `tile`, and returns the end of the block's words.
template <class Format, bool kHasDot, int kRows, int kVectors>
LTN_INLINE const uint32_t* AddBlock(const RoundedBlock* rows, int64_t length, const uint32_t* header,
                                    const Encoding& encoding, Lookahead& ahead, float* tile) {
  constexpr int64_t kWidth = kVectors * kLanes;
  const uint32_t* words = header + encoding.header_words * kWidth;
  QuadSums<Format, kHasDot> sums[kRows][kVectors];
  const int8_t* inputs = rows->levels;
  const int8_t* const end = inputs + length;
  do {
    LTN_UNROLLED for (int line = 0; line < kPanelWidth / 16; ++line, ahead.address += ahead.step)
        __builtin_prefetch(reinterpret_cast<const void*>(ahead.address), 0, kRows == 1 ? 0 : 2);
    LTN_UNROLLED for (int quad = 0; quad < Format::kInWord / 4; ++quad) {
      Ints codes[kVectors];
      LTN_UNROLLED for (int v = 0; v < kVectors; ++v) codes[v] = Format::Quad(Load<Words>(words + v * kLanes), quad);
      LTN_UNROLLED for (int r = 0; r < kRows; ++r) {
        const Ints four = Load<int32_t>(inputs + r * sizeof(RoundedBlock) + 4 * quad) - Ints{};
        LTN_UNROLLED for (int v = 0; v < kVectors; ++v) sums[r][v].Add(four, codes[v]);
      }
    }
    inputs += Format::kInWord, words += kWidth;
    // This keeps GCC from working out the pointers' last values again after the loop.
    asm("" : "+r"(words), "+r"(ahead.address));
  } while (inputs < end);
  Ints totals[kRows][kVectors];
  LTN_UNROLLED for (int r = 0; r < kRows; ++r) {
    LTN_UNROLLED for (int v = 0; v < kVectors; ++v) totals[r][v] = sums[r][v].Total(rows[r].sum);
  }
  // This keeps both arrays in memory. GCC would otherwise take registers for them from the loop above.
  if constexpr (kRows > 2) asm volatile("" : : "r"(tile), "r"(totals) : "memory");
  BlockHeader headers[kVectors];
  LTN_UNROLLED for (int v = 0; v < kVectors; ++v) headers[v] = ReadHeader(header + v * kLanes, encoding, kWidth);
  LTN_UNROLLED for (int r = 0; r < kRows; ++r) {
    const float step = rows[r].step, sum = rows[r].sum;
    LTN_UNROLLED for (int v = 0; v < kVectors; ++v) {
      const Floats centred = __builtin_convertvector(totals[r][v], Floats) - headers[v].zero * sum;
      float* total = tile + r * kPanelWidth + v * kLanes;
      Store(total, Load(total) + centred * step * headers[v].scale);
    }
  }
  return words;
}

template <class Format, int kVectors>
LTN_INLINE void AddOutlier(Outlier outlier, const uint32_t* panel, const Encoding& encoding, float* totals) {
  constexpr int64_t kWidth = kVectors * kLanes;
  const uint32_t* header = panel + outlier.block * WordsInBlock<Format>(encoding) * kWidth;
  const uint32_t* words = header + (encoding.header_words + outlier.position / Format::kInWord) * kWidth;
  LTN_UNROLLED for (int v = 0; v < kVectors; ++v) {
    const auto [scale, zero] = ReadHeader(header + v * kLanes, encoding, kWidth);
    const Floats code = Format::Number(Load<Words>(words + v * kLanes), outlier.position % Format::kInWord);
    Store(totals + v * kLanes, Load(totals + v * kLanes) + (code - zero) * scale * outlier.value);
  }
}

template <class Format, bool kHasDot, int kRows, int kVectors>
[[gnu::noinline]] void SumIntegerTile(const IntegerProduct& product, int64_t first_row, const uint32_t* words,
                                      Lookahead ahead, float* __restrict tile) {
  const Encoding encoding = product.encoding;
  const RoundedRows rows = product.rows;
  LTN_UNROLLED for (int r = 0; r < kRows; ++r) {
    LTN_UNROLLED for (int v = 0; v < kVectors; ++v) Store(tile + r * kPanelWidth + v * kLanes, Floats{});
  }
  const RoundedBlock* blocks = rows.blocks + first_row;
  const uint32_t* const panel = words;
  for (int64_t left = product.depth; left > 0; left -= encoding.block, blocks += rows.count)
    words = AddBlock<Format, kHasDot, kRows, kVectors>(blocks, Min(left, encoding.block), words, encoding, ahead, tile);
  for (int r = 0; r < kRows; ++r) {
    const Outlier* outlier = rows.outliers + (first_row + r) * (rows.most_outliers + 1);
    for (; outlier->value != 0; ++outlier)
      AddOutlier<Format, kVectors>(*outlier, panel, encoding, tile + r * kPanelWidth);
  }
}

template <class Format, bool kHasDot>
void MultiplyAs(const IntegerProduct& product, int64_t panel, int64_t row, int64_t end_row) {
  const int64_t first_column = panel * kPanelWidth, column_words = WordsInColumn(product.encoding, product.depth);
  const int64_t columns = Min<int64_t>(kPanelWidth, product.columns - first_column);
  const int64_t tiles = CeilDivide(end_row - row, kIntegerTileRows);
  const uint32_t* words = product.panels + first_column * column_words;
  // A lone tile fetches just ahead of itself. Several tiles share the fetching of the next panel.
  const int64_t fetches = CeilDivide(product.depth, Format::kInWord) * (kPanelWidth / 16);
  Lookahead ahead{reinterpret_cast<uintptr_t>(words + (tiles == 1 ? kReadAheadWords : column_words * kPanelWidth)),
                  CeilDivide(column_words * kPanelWidth * sizeof *words, tiles * fetches)};
  alignas(64) float tile[kIntegerTileRows * kPanelWidth];
  for (int64_t left = tiles; left > 0; --left, ahead.address += fetches * ahead.step) {
    const int64_t height = CeilDivide(end_row - row, left);
    FetchDestination(height, columns, row, first_column, product.to);
    WithFixed<kPanelVectors>(CeilDivide(columns, kLanes), [&](auto vectors) {
      WithFixed<kIntegerTileRows>(height, [&](auto rows) {
        SumIntegerTile<Format, kHasDot, rows.value, decltype(vectors)::value>(product, row, words, ahead, tile);
      });
    });
    Finish(tile, kPanelWidth, height, columns, row, first_column, product.to);
    row += height;
  }
}

template <bool kHasDot>
void MultiplyIntegers(const IntegerProduct& product, int64_t panel, int64_t row, int64_t end_row) {
  const bool is_int8 = product.encoding.format == WeightFormat::kInt8;
  (is_int8 ? MultiplyAs<Int8, kHasDot> : MultiplyAs<Int4, kHasDot>)(product, panel, row, end_row);
}

}  // namespace

void AddIntegerProducts(VectorKernels& kernels) {
  kernels.multiply_integers = HasDot() ? MultiplyIntegers<kMayHaveDot> : MultiplyIntegers<false>;
}

}  // namespace ltn::LTN_ISA
