// What sequences and generation need of tensors whose elements JavaScript never sees. The arguments are lists of
// tensors.
#pragma once

#include "engine/wire/tape.h"

namespace ltn {

// A KeptTensor for each tensor, on the device and with memory of its own.
Packet KeepTensors(const Packet& arguments, c10::Device device);

// Takes three lists. It zeroes the tensors of the first, and then copies each of the third into its like in the second.
Packet OverwriteTensors(const Packet& arguments, c10::Device device);

}  // namespace ltn
