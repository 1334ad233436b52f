#include "engine/kernels/gemm/rounded_inputs.h"

namespace ltn {

RoundedInputs::RoundedInputs(const Rows& rows, int64_t block) : block_(block) {
  const int64_t depth = rows.run_length, most_outliers = depth / kOutlierRatio;
  const int64_t block_bytes = CeilDivide(depth, block) * rows.count * sizeof(RoundedBlock);
  const int64_t outlier_bytes = (most_outliers + 1) * rows.count * sizeof(Outlier);
  memory_ = NewTensor({block_bytes + outlier_bytes}, at::kByte);
  auto* bytes = static_cast<char*>(memory_.mutable_data_ptr());
  rows_ = {rows.count, reinterpret_cast<RoundedBlock*>(bytes), reinterpret_cast<Outlier*>(bytes + block_bytes),
           most_outliers};
  LaunchEach(rows.count, depth * 2 * kWorkOfNumber, [=, to = rows_](int64_t row) {
    ChosenKernels()->round_row(rows.data + row * rows.stride, depth, block, row, to);
  });
}

}  // namespace ltn
