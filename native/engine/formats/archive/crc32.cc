// LibTorch's table-driven CRC, like the zlib in Node, is three times slower than folding, and a load checks every
// weight. So on x64 the data is folded down to 64 bytes first.
#include "engine/formats/archive/crc32.h"

// This header defines its functions, so only one file may include it.
#include <caffe2/serialize/crc_alt.h>

#include <cstring>

#if defined(__x86_64__) && defined(__GNUC__)
#include <immintrin.h>
#endif

namespace ltn {

#if defined(__x86_64__) && defined(__GNUC__)
namespace {

constexpr size_t kBlockBytes = 64;

// Multiplying a block by x^512, modulo the polynomial, moves the block onto the next one without changing the CRC.
[[gnu::target("pclmul")]] uint32_t Crc32OfBlocks(const uint8_t* bytes, size_t blocks, uint32_t previous) {
  // x^(512 - 32) and x^(512 + 32), for the two halves of a register.
  const __m128i powers = _mm_set_epi64x(0x1c6e41596, 0x154442bd4);
  __m128i folded[4];
  std::memcpy(folded, bytes, kBlockBytes);
  folded[0] ^= _mm_cvtsi32_si128(~previous);
  for (size_t block = 1; block < blocks; ++block) {
    const auto* next = reinterpret_cast<const __m128i*>(bytes + block * kBlockBytes);
    _Pragma("GCC unroll 4") for (int lane = 0; lane < 4; ++lane) {
      folded[lane] = _mm_clmulepi64_si128(folded[lane], powers, 0x00) ^
                     _mm_clmulepi64_si128(folded[lane], powers, 0x11) ^ _mm_loadu_si128(next + lane);
    }
  }
  // The CRC's initial value is already folded in. A previous CRC of all ones keeps it from being applied again.
  return crc32_fast(folded, kBlockBytes, ~0u);
}

}  // namespace
#endif

uint32_t Crc32(const void* data, size_t length, uint32_t previous) {
#if defined(__x86_64__) && defined(__GNUC__)
  if (length >= kBlockBytes && __builtin_cpu_supports("pclmul")) {
    const auto* bytes = static_cast<const uint8_t*>(data);
    const size_t tail = length % kBlockBytes;
    return crc32_fast(bytes + length - tail, tail, Crc32OfBlocks(bytes, length / kBlockBytes, previous));
  }
#endif
  return crc32_fast(data, length, previous);
}

}  // namespace ltn
