#pragma once

#include <vector>

#include "engine/weights/absent.h"

namespace ltn {

// A float32 weight that a file stores in fewer bits. Its parts are tensors of the file, and may be absent.
struct CompactWeight : WeightSource {
  std::vector<int64_t> sizes;
  // Floats, or integer codes, with an entry for each entry of the weight's first axis.
  at::Tensor numbers;
  // Whether each byte holds two codes: in its low bits one from the first half of its group, and in its high bits the
  // corresponding one from the second half.
  bool has_nibbles = false;
  // The groups of codes in a row. `scales` and `zeros` have a number for each group of each row, or one for all rows.
  // Where they are undefined, they stand for 1 and 0.
  int64_t groups = 1;
  at::Tensor scales;
  at::Tensor zeros;
  bool may_round_inputs = false;

  // The weight in float32, on the device of its parts.
  at::Tensor Expanded() const;

  void Fill(const at::Tensor& bytes) const override;
  std::optional<WeightRows> Read(const at::Tensor& weight, int64_t first, int64_t end) const override;

 private:
  WeightRows RowsFrom(int64_t first, int64_t end) const;
  void ExpandInto(const at::Tensor& weight) const;
};

}  // namespace ltn
