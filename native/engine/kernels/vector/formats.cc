// Converts panels between float32 and the other formats. Each lane of a vector is one column.
#include "engine/kernels/vector/formats.h"

#include "engine/kernels/vector/functions.h"

namespace ltn::LTN_ISA {
namespace {

bool IsAllZero(Words words) {
  uint32_t any = 0;
  for (int lane = 0; lane < kLanes; ++lane) any |= words[lane];
  return any == 0;
}

Floats Rounded(Floats x) { return x + kRounder - kRounder; }
Floats NearestBFloat16(Floats x) { return AsFloats((AsWords(x) + 0x8000) & 0xffff0000); }

// Returns the bits in which what was written differs from the header.
Words WriteHeader(const BlockHeader& header, const Encoding& encoding, uint32_t* words, int64_t width) {
  const Words both[] = {AsWords(header.scale), AsWords(header.zero)};
  const Words joined = BFloat16::Bits(header.scale, 1) | BFloat16::Bits(header.zero, 0);
  for (int64_t index = 0; index < encoding.header_words; ++index)
    __builtin_memcpy(words + index * width, encoding.header_words == 2 ? &both[index] : &joined, sizeof(Words));
  const BlockHeader written = ReadHeader(words, encoding, width);
  return (AsWords(written.scale) ^ both[0]) | (AsWords(written.zero) ^ both[1]);
}

template <class Format>
bool EncodeAs(const PlainPanel& plain, const Encoding& encoding, uint32_t* panel) {
  const int64_t width = plain.width, block = Format::kHasBlocks ? encoding.block : plain.depth;
  Words lost{};
  for (int64_t first = 0; first < plain.depth; first += block) {
    for (int64_t column = 0; Format::kHasBlocks && column < width; column += kLanes) {
      const int64_t at = first / block * width + column;
      lost |= WriteHeader({Load(plain.scales + at), Load(plain.zeros + at)}, encoding, panel + column, width);
    }
    panel += encoding.header_words * width;
    for (int64_t k = first; k < Min(first + block, plain.depth); k += Format::kInWord, panel += width) {
      for (int64_t column = 0; column < width; column += kLanes) {
        Words word{};
        LTN_UNROLLED for (int index = 0; index < Format::kInWord; ++index) {
          if (k + index >= plain.depth) break;
          const Floats number = Load(plain.numbers + (k + index) * width + column);
          word |= Format::Bits(number, index);
          lost |= AsWords(Format::Number(word, index)) ^ AsWords(number);
        }
        __builtin_memcpy(panel + column, &word, sizeof word);
      }
    }
  }
  return IsAllZero(lost);
}

bool Encode(const PlainPanel& plain, const Encoding& encoding, uint32_t* panel) {
  return WithFormat(encoding.format, [&](auto format) { return EncodeAs<decltype(format)>(plain, encoding, panel); });
}

// One block of a vector of columns. python/exporter/quantization.py rounds by the same method.
struct BlockOfWeights {
  float* numbers;
  int64_t count;
  int64_t stride;
  float largest_code;

  Floats At(int64_t k) const { return Load(numbers + k * stride); }
  Floats CodeOf(int64_t k, const BlockHeader& header) const {
    return Rounded(Clamp(At(k) * (1.f / header.scale) + header.zero, 0, largest_code));
  }
};

// A scale is at least this, so that its reciprocal is finite.
constexpr float kMinScale = 0x1p-120f;

// The line through the block's codes and weights that has the least squared error.
BlockHeader Refitted(const BlockOfWeights& block, const BlockHeader& header) {
  Floats codes{}, squares{}, weights{}, products{};
  for (int64_t k = 0; k < block.count; ++k) {
    const Floats code = block.CodeOf(k, header);
    codes += code, squares += code * code, weights += block.At(k), products += code * block.At(k);
  }
  const float count = block.count;
  const Floats spread = count * squares - codes * codes;
  const Floats scale = (count * products - codes * weights) / spread;
  const Ints fits = spread > 0.f && scale > kMinScale;
  const Floats rounded = fits ? NearestBFloat16(scale) : header.scale;
  return {rounded, fits ? NearestBFloat16((codes - weights / rounded) / count) : header.zero};
}

// Eight bits are spread evenly around zero. With four, the codes span the block's own range and are then refitted,
// which leaves about a sixth less error.
BlockHeader ChooseHeader(const BlockOfWeights& block, WeightFormat format) {
  constexpr int kRefits = 4;
  Floats highest{}, lowest{};
  for (int64_t k = 0; k < block.count; ++k) highest = Max(highest, block.At(k)), lowest = Min(lowest, block.At(k));
  const auto scale_for = [](Floats step) { return NearestBFloat16(Max(step, Splat(kMinScale))); };
  if (format == WeightFormat::kInt8) return {scale_for(Max(highest, -lowest) / 127.f), Splat(128)};
  const Floats scale = scale_for((highest - lowest) / block.largest_code);
  BlockHeader header{scale, NearestBFloat16(-lowest / scale)};
  for (int round = 0; round < kRefits; ++round) header = Refitted(block, header);
  return header;
}

bool Quantize(const PlainPanel& plain, const Encoding& encoding) {
  const float largest_code = (1 << FactsOf(encoding.format).bits) - 1;
  Floats poison{};
  for (int64_t first = 0; first < plain.depth; first += encoding.block) {
    for (int64_t column = 0; column < plain.width; column += kLanes) {
      const BlockOfWeights block{plain.numbers + first * plain.width + column, Min(encoding.block, plain.depth - first),
                                 plain.width, largest_code};
      const BlockHeader header = ChooseHeader(block, encoding.format);
      for (int64_t k = 0; k < block.count; ++k) {
        const Floats code = block.CodeOf(k, header);
        // This is NaN if the weight, or what its code stands for, is not finite.
        poison += (block.At(k) - (code - header.zero) * header.scale) * 0.f;
        Store(block.numbers + k * block.stride, code);
      }
      Store(plain.scales + first / encoding.block * plain.width + column, header.scale);
      Store(plain.zeros + first / encoding.block * plain.width + column, header.zero);
    }
  }
  return Sum(poison) == 0;
}

}  // namespace

void Decode(const uint32_t* panel, const Encoding& encoding, int64_t width, int64_t first, int64_t end, float* to) {
  WithFormat(encoding.format, [&](auto format) {
    WithFixed<kPanelVectors>(width / kLanes, [&](auto vectors) {
      constexpr int kVectors = decltype(vectors)::value;
      float* next = to;
      const Encoding own = encoding;
      ForEachRow<decltype(format), kVectors>(panel, own, first, end, [&](int64_t, const Floats* weights) {
        LTN_UNROLLED for (int v = 0; v < kVectors; ++v, next += kLanes) Store(next, weights[v]);
      });
    });
  });
}

void AddFormats(VectorKernels& kernels) {
  kernels.encode = Encode;
  kernels.decode = Decode;
  kernels.quantize = Quantize;
}

}  // namespace ltn::LTN_ISA
