#include "engine/passes/matching/convolutions.h"

#include <ATen/OpMathType.h>

namespace ltn {

bool IsPlainConvolution(const Node* node) {
  if (node->maybeSchema() == nullptr || InputNamed(node, "out") != nullptr) return false;
  const Value* transposed = InputNamed(node, "transposed");
  return transposed == nullptr || IsConstant(transposed, false);
}

std::optional<Affine> ReadBatchNorm(Node* norm, const Value* convolved, const at::Tensor& weight) {
  if (norm == nullptr || norm->kind() != aten::batch_norm || BeforeCast(norm->input(0)) != convolved)
    return std::nullopt;
  std::optional<at::Tensor> gain, offset, mean, variance;
  const auto read = [&](const char* name, std::optional<at::Tensor>& tensor) {
    if (!ReadOptionalTensor(BeforeCast(InputNamed(norm, name)), tensor)) return false;
    if (tensor && (tensor->dtype() != weight.dtype() || tensor->layout() != at::kStrided ||
                   tensor->sizes() != at::IntArrayRef{weight.size(0)}))
      return false;
    if (tensor) tensor = tensor->to(at::toOpMathType(weight.scalar_type()));
    return true;
  };
  const auto epsilon = torch::jit::constant_as<double>(InputNamed(norm, "eps"));
  const bool constant =
      read("weight", gain) && read("bias", offset) && read("running_mean", mean) && read("running_var", variance);
  if (!constant || !mean || !variance || !epsilon || !IsConstant(InputNamed(norm, "training"), false))
    return std::nullopt;
  const at::Tensor scale = gain ? (*variance + *epsilon).rsqrt() * *gain : (*variance + *epsilon).rsqrt();
  return Affine{scale, offset ? *offset - *mean * scale : -*mean * scale};
}

void RedirectRankQueries(Node* convolution) {
  for (const torch::jit::Use& use : torch::jit::use_list(convolution->output()->uses())) {
    if (use.user->kind() == aten::dim) use.user->replaceInput(0, convolution->input(0));
  }
}

}  // namespace ltn
