#pragma once

#include <vector>

#include "engine/devices/lane.h"
#include "engine/wire/tape.h"

namespace ltn {

// Builds the IValue of each declared parameter from a packet, with tensors on the lane's device.
std::vector<c10::IValue> UnpackArguments(const Packet& packet, c10::ArrayRef<c10::Argument> parameters, Lane& lane);

}  // namespace ltn
