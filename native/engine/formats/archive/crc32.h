#pragma once

#include <cstddef>
#include <cstdint>

namespace ltn {

// The checksum of zip files. LibTorch has one, but does not export it.
uint32_t Crc32(const void* data, size_t length);

}  // namespace ltn
