#include "engine/kernels/index_copy.h"

#include <algorithm>

#include "engine/kernels/base/kernel_choice.h"
#include "engine/kernels/strided_rows.h"

namespace ltn {
namespace {

// A longer copy is worth LibTorch's threads.
constexpr int64_t kMaxLoopedCopy = 64 << 10;

// Whether the call copies whole rows between separate [batch, head, token, feature] tensors, and cannot fail.
bool CopiesTokens(const at::Tensor& to, int64_t axis, const at::Tensor& index, const at::Tensor& from) {
  const auto has_rows = [](const at::Tensor& each) {
    return IsPlainFloat(each) && each.dim() == 4 && each.stride(3) == 1 && !each.requires_grad();
  };
  if (!has_rows(to) || !has_rows(from) || (axis != 2 && axis != -2) || from.numel() > kMaxLoopedCopy ||
      to.is_alias_of(from) || std::ranges::count(to.strides(), 0) > 0 ||
      (to.is_inference() && !c10::InferenceMode::is_enabled()))
    return false;
  if (!index.defined() || !index.is_cpu() || index.layout() != at::kStrided || index.is_nested() ||
      index.scalar_type() != at::kLong || index.dim() != 1 || !index.is_contiguous() || index.is_neg() ||
      to.is_alias_of(index) || from.sizes() != at::IntArrayRef{to.size(0), to.size(1), index.size(0), to.size(3)})
    return false;
  const int64_t* tokens = index.const_data_ptr<int64_t>();
  return std::all_of(tokens, tokens + index.size(0), [&](int64_t each) { return each >= 0 && each < to.size(2); });
}

}  // namespace

void RunIndexCopy(torch::jit::Stack& stack) {
  const auto inputs = torch::jit::last(stack, 4);
  const at::Tensor &to = inputs[0].toTensor(), &index = inputs[2].toTensor(), &from = inputs[3].toTensor();
  if (CopiesTokens(to, inputs[1].toInt(), index, from)) {
    const StridedRows<float> targets(to), sources(from);
    const int64_t* tokens = index.const_data_ptr<int64_t>();
    const at::IntArrayRef sizes = from.sizes();
    for (int64_t batch = 0; batch < sizes[0]; ++batch) {
      for (int64_t head = 0; head < sizes[1]; ++head) {
        for (int64_t row = 0; row < sizes[2]; ++row)
          std::copy_n(sources.At(batch, head, row), sizes[3], targets.At(batch, head, tokens[row]));
      }
    }
    if (!to.is_inference()) to.unsafeGetTensorImpl()->bump_version();
  } else {
    to.index_copy_(inputs[1].toInt(), index, from);
  }
  torch::jit::drop(stack, 3);
}

}  // namespace ltn
