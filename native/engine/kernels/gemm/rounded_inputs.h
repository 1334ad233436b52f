#pragma once

#include "engine/kernels/base/kernel_choice.h"

namespace ltn {

// The left matrix of an IntegerProduct. Each block of each row has its own scale, so a row's result never depends on
// the other rows in its batch.
class RoundedInputs {
 public:
  RoundedInputs(const Rows& rows, int64_t block);

  int64_t block() const { return block_; }
  RoundedRows rows() const { return rows_; }

 private:
  int64_t block_;
  at::Tensor memory_;
  RoundedRows rows_;
};

}  // namespace ltn
