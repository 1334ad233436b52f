// Helpers shared by the convolution passes for the CPU and for devices.
#pragma once

#include <optional>

#include "engine/passes/matching/operands.h"

namespace ltn {

// Whether a convolution node is neither transposed nor an `out=` overload.
bool IsPlainConvolution(const Node* node);

// In evaluation mode a batch norm is a factor and an offset for each channel.
struct Affine {
  at::Tensor scale;
  at::Tensor offset;
};
// Empty unless `norm`, which may be null, is an evaluation-mode batch norm of `convolved` whose constants match the
// weight's dtype and channels.
std::optional<Affine> ReadBatchNorm(Node* norm, const Value* convolved, const at::Tensor& weight);

// Redirects `dim()` calls on the result to the input, which has the same rank. A scripted batch norm makes such a call,
// and that second use would prevent fusion.
void RedirectRankQueries(Node* convolution);

}  // namespace ltn
