// Operations on tensors whose elements JavaScript never sees. Their arguments are lists of tensors.
#pragma once

#include "engine/wire/tape.h"

namespace ltn {

// A ResidentTensor for each tensor, on the device and with memory of its own.
Packet MakeResident(const Packet& arguments, c10::Device device);

// Takes two lists, and copies each tensor of the second into its counterpart in the first.
Packet OverwriteTensors(const Packet& arguments, c10::Device device);

}  // namespace ltn
