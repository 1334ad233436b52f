#include "engine/kernels/gemm/int8.h"

#include <algorithm>
#include <vector>

#include "engine/kernels/gemm/weight_memory.h"

namespace ltn {
namespace {

// `quantize` writes whole vectors. A multiple of the lanes is also the multiple of four that the product needs.
int64_t PaddedDepth(int64_t depth) { return RoundUp(depth, ChosenKernels()->lanes); }

}  // namespace

Int8Rows::Int8Rows(const float* rows, int64_t count, int64_t depth)
    : bytes_(at::detail::empty_cpu({count, PaddedDepth(depth)}, at::kByte)), scales_(count) {
  uint8_t* bytes = bytes_.mutable_data_ptr<uint8_t>();
  ParallelForEach(count, depth * kWorkOfNumber, [&](int64_t row) {
    scales_[row] = ChosenKernels()->quantize(rows + row * depth, depth, bytes + row * PaddedDepth(depth));
  });
}

bool Int8Panels::CanHold(const at::Tensor& weight) {
  // A deeper product could overflow the 32-bit sums.
  constexpr int64_t kMaxDepth = INT32_MAX / (255 * 127);
  return ChosenKernels()->multiply_int8 != nullptr && weight.size(1) <= kMaxDepth &&
         weight.sum().isfinite().item<bool>();
}

Int8Panels::Int8Panels(const at::Tensor& weight) {
  const VectorKernels& kernels = *ChosenKernels();
  const int64_t columns = weight.size(0), depth = PaddedDepth(weight.size(1));
  packed_ = NewWeightMemory({RoundUp(columns, kernels.lanes), depth / 4}, at::kInt);
  std::vector<at::Tensor> sums, steps;
  // Quantize one panel at a time, to avoid a float copy of the whole weight.
  for (const at::Tensor& part : weight.split(kernels.panel_width)) {
    steps.push_back((part.abs().amax(1) / kernels.int8_limit).clamp_min(1e-37));
    const at::Tensor whole =
        at::constant_pad_nd((part / steps.back().unsqueeze(1)).round_().to(at::kChar),
                            {0, depth - part.size(1), 0, RoundUp(part.size(0), kernels.lanes) - part.size(0)})
            .contiguous();
    const at::Tensor panel = packed_.narrow(0, sums.size() * kernels.panel_width, whole.size(0));
    panel.view({depth / 4, -1}).copy_(whole.view(at::kInt).t());
    sums.push_back(whole.sum(1, false, at::kInt));
  }
  column_sums_ = at::cat(sums);
  steps_ = at::cat(steps);
}

Int8Product Int8Panels::Times(const Int8Rows& rows, const Destination& to) const {
  return {rows.bytes_.const_data_ptr<uint8_t>(),
          rows.scales_.data(),
          rows.bytes_.size(1),
          static_cast<const int8_t*>(packed_.const_data_ptr()),
          column_sums_.const_data_ptr<int32_t>(),
          steps_.numel(),
          to};
}

}  // namespace ltn
