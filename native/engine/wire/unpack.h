#pragma once

#include <vector>

#include "engine/devices/lane.h"
#include "engine/wire/tape.h"

namespace ltn {

// How to treat the tensors of one argument.
struct TensorUse {
  // Whether the call may write to them. If so, a tensor that JavaScript still holds is copied first.
  bool written = true;
  // Whether to cast them to the lane's dtype.
  bool cast = true;
};

// A tensor of a packet that has yet to be brought to the lane's device and dtype.
struct HostTensor {
  at::Tensor tensor;
  TensorUse use;
};

// Builds the IValue of each declared parameter from a packet, with tensors on the lane's device. Parameters beyond
// `uses` get a default TensorUse. With `left_on_host`, the packet's host tensors are listed there instead of moved.
std::vector<c10::IValue> UnpackArguments(const Packet& packet, c10::ArrayRef<c10::Argument> parameters, Lane& lane,
                                         c10::ArrayRef<TensorUse> uses = {},
                                         std::vector<HostTensor>* left_on_host = nullptr);

}  // namespace ltn
