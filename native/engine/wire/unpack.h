#pragma once

#include <vector>

#include "engine/devices/lane.h"
#include "engine/wire/tape.h"

namespace ltn {

// What becomes of the tensors of one argument.
struct TensorUse {
  // A tensor that JavaScript still holds must then be copied.
  bool written = true;
  // To the lane's dtype.
  bool cast = true;
};

// A tensor of a packet that has yet to be brought to the lane's device and dtype.
struct HostTensor {
  at::Tensor tensor;
  TensorUse use;
};

// Builds the IValue of each declared parameter from a packet, with tensors on the lane's device. Parameters beyond
// `uses` get the default one. With `left_on_host`, the packet's own tensors stay as they came, and are listed there.
std::vector<c10::IValue> UnpackArguments(const Packet& packet, c10::ArrayRef<c10::Argument> parameters, Lane& lane,
                                         c10::ArrayRef<TensorUse> uses = {},
                                         std::vector<HostTensor>* left_on_host = nullptr);

}  // namespace ltn
