#pragma once

#include <cstddef>
#include <cstdint>

namespace ltn {

// The checksum of zip files.
uint32_t Crc32(const void* data, size_t length);

}  // namespace ltn
