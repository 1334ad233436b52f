#pragma once

#include <cstddef>
#include <cstdint>

namespace ltn {

// The checksum of zip files. `previous` is the checksum of the bytes before these.
uint32_t Crc32(const void* data, size_t length, uint32_t previous = 0);

}  // namespace ltn
