#pragma once

#include "engine/wire/tape.h"

namespace ltn {

// Copies the one tensor in `arguments` to a device and dtype.
Packet ConvertTensor(const Packet& arguments, c10::Device device, at::ScalarType dtype);

}  // namespace ltn
