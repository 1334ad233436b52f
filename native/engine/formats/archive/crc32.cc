#include "engine/formats/archive/crc32.h"

#include <array>
#include <cstring>

#if defined(__x86_64__) && defined(__GNUC__)
#include <immintrin.h>
#endif

namespace ltn {
namespace {

constexpr uint32_t kReversedPolynomial = 0xedb88320;

// Entry [n][b] is the remainder of the byte b followed by n zero bytes, so eight bytes take one step.
constexpr auto kRemainders = [] {
  std::array<std::array<uint32_t, 256>, 8> table{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t remainder = byte;
    for (auto& row : table) {
      for (int bit = 0; bit < 8; ++bit) remainder = (remainder >> 1) ^ (remainder & 1 ? kReversedPolynomial : 0);
      row[byte] = remainder;
    }
  }
  return table;
}();

uint32_t ContinueByTable(uint32_t remainder, const uint8_t* bytes, size_t length) {
  for (; length >= 8; bytes += 8, length -= 8) {
    uint32_t next = 0;
    for (int index = 0; index < 8; ++index) {
      next ^= kRemainders[7 - index][(bytes[index] ^ (index < 4 ? remainder >> (8 * index) : 0)) & 0xff];
    }
    remainder = next;
  }
  for (; length > 0; ++bytes, --length) remainder = (remainder >> 8) ^ kRemainders[0][(remainder ^ *bytes) & 0xff];
  return remainder;
}

#if defined(__x86_64__) && defined(__GNUC__)
constexpr size_t kFoldedBytes = 64;

// Multiplying 64 bytes by x^512, modulo the polynomial, moves them onto the next 64 and keeps the remainder. That
// shortens the message to its last block, many times faster than the table reads it.
[[gnu::target("pclmul")]] uint32_t ContinueByFolding(uint32_t remainder, const uint8_t* bytes, size_t blocks) {
  // x^(512 - 32) and x^(512 + 32), for the two halves of a register.
  const __m128i powers = _mm_set_epi64x(0x1c6e41596, 0x154442bd4);
  __m128i folded[4];
  std::memcpy(folded, bytes, kFoldedBytes);
  folded[0] ^= _mm_cvtsi32_si128(static_cast<int>(remainder));
  for (size_t block = 1; block < blocks; ++block) {
    const auto* next = reinterpret_cast<const __m128i*>(bytes + block * kFoldedBytes);
    _Pragma("GCC unroll 4") for (int lane = 0; lane < 4; ++lane) {
      folded[lane] = _mm_clmulepi64_si128(folded[lane], powers, 0x00) ^
                     _mm_clmulepi64_si128(folded[lane], powers, 0x11) ^ _mm_loadu_si128(next + lane);
    }
  }
  return ContinueByTable(0, reinterpret_cast<const uint8_t*>(folded), kFoldedBytes);
}
#endif

}  // namespace

uint32_t Crc32(const void* data, size_t length) {
  const auto* bytes = static_cast<const uint8_t*>(data);
  uint32_t remainder = ~0u;
  size_t done = 0;
#if defined(__x86_64__) && defined(__GNUC__)
  if (length >= kFoldedBytes && __builtin_cpu_supports("pclmul")) {
    remainder = ContinueByFolding(remainder, bytes, length / kFoldedBytes);
    done = length - length % kFoldedBytes;
  }
#endif
  return ~ContinueByTable(remainder, bytes + done, length - done);
}

}  // namespace ltn
