// What the passes over convolutions have in common, on the CPU and on a device.
#pragma once

#include <optional>

#include "engine/passes/matching/operands.h"

namespace ltn {

// In evaluation mode a batch norm is a factor and an offset for each channel.
struct Affine {
  at::Tensor scale;
  at::Tensor offset;
};
// For a node, or null, that is such a norm of a convolution's result, with constants like the convolution's weight.
std::optional<Affine> ReadBatchNorm(Node* norm, const Value* convolved, const at::Tensor& weight);

// A scripted batch norm checks the rank of its input, which a convolution does not change.
void AskInputForRank(Node* convolution);

}  // namespace ltn
