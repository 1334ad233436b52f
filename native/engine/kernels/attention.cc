#include "engine/kernels/attention.h"

#include <ATen/ExpandUtils.h>

#include <array>
#include <optional>

#include "engine/kernels/layer.h"

namespace ltn {

namespace {

// With fewer scores than this the fused kernel is no faster, and the plain steps give Python's own rounding.
constexpr int64_t kMinFusedScores = 1 << 16;

bool FusedKernelTakes(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                      const std::optional<at::Tensor>& mask) {
  const auto like_query = [&](const at::Tensor& each) {
    return IsPlainFloat(each) && each.dim() == 4 && each.sizes().slice(0, 2) == query.sizes().slice(0, 2) &&
           each.size(3) == query.size(3);
  };
  if (query.dim() != 4 || !like_query(query) || !like_query(key) || !like_query(value) || key.size(2) != value.size(2))
    return false;
  const std::array scores{query.size(0), query.size(1), query.size(2), key.size(2)};
  if (c10::multiply_integers(scores) < kMinFusedScores || query.numel() == 0) return false;
  if (!mask) return true;
  // For a row that is masked out entirely, softmax gives NaN and the fused kernel 0.
  return IsPlainFloat(*mask) && mask->dim() >= 2 && at::is_expandable_to(mask->sizes(), scores) &&
         !mask->amax(-1).isneginf().any().item<bool>();
}

}  // namespace

void RunAttention(torch::jit::Stack& stack) {
  const bool divides = torch::jit::pop(stack).toBool();
  const double factor = torch::jit::pop(stack).toDouble();
  const auto mask = torch::jit::pop(stack).toOptional<at::Tensor>();
  const at::Tensor value = torch::jit::pop(stack).toTensor();
  const at::Tensor transposed_key = torch::jit::pop(stack).toTensor();
  const at::Tensor query = torch::jit::pop(stack).toTensor();
  if (transposed_key.dim() == 4 && FusedKernelTakes(query, transposed_key.mT(), value, mask)) {
    const double scale = divides ? 1 / factor : factor;
    // Later steps may count on the strides of a matrix product.
    stack.emplace_back(
        at::scaled_dot_product_attention(query, transposed_key.mT(), value, mask, 0, false, scale).contiguous());
    return;
  }
  at::Tensor scores = at::matmul(query, transposed_key);
  scores = divides ? scores / factor : scores * factor;
  stack.emplace_back(at::matmul((mask ? scores + *mask : scores).softmax(-1), value));
}

}  // namespace ltn
