// How a packed matrix stores its numbers.
//
// A matrix is split into panels of columns, and a panel is a row-major array of 32-bit words. A word holds one or more
// consecutive numbers of its column, so every format is read by the same vector loads.
#pragma once

#include <cstdint>

namespace ltn {

enum class WeightFormat { kFloat32, kBFloat16, kFloat16, kInt8, kInt4 };

struct FormatFacts {
  const char* name;
  int bits;
  // Whether the numbers are codes, which stand for the weights (code - zero) * scale. Each block of a column has its
  // own scale and zero, in the words before its codes.
  bool has_blocks;
};

// In the order of WeightFormat. formats.h has the code that reads and writes each.
constexpr FormatFacts kFormats[] = {
    {"float32", 32, false}, {"bfloat16", 16, false}, {"float16", 16, false}, {"int8", 8, true}, {"int4", 4, true}};

// The most numbers that a word holds. A block is a multiple of this.
constexpr int64_t kMostInWord = 8;
// In a longer block, the products with four-bit codes could overflow 16 bits.
constexpr int64_t kMaxBlock = 64;

struct Encoding {
  WeightFormat format = WeightFormat::kFloat32;
  // The numbers in a block, for a format that has blocks. A column's last block may be shorter.
  int64_t block = 0;
  // 1 for a scale and a zero in bfloat16, with the scale in the upper half. 2 for both in float32.
  int64_t header_words = 0;
};

// These are forced inline, since the linker could otherwise keep a copy with instructions that the CPU lacks.
[[gnu::always_inline]] constexpr const FormatFacts& FactsOf(WeightFormat format) {
  return kFormats[static_cast<int>(format)];
}

[[gnu::always_inline]] constexpr int64_t WordsInColumn(const Encoding& encoding, int64_t depth) {
  const int64_t blocks = encoding.block > 0 ? (depth + encoding.block - 1) / encoding.block : 0;
  return (depth * FactsOf(encoding.format).bits + 31) / 32 + blocks * encoding.header_words;
}

}  // namespace ltn
