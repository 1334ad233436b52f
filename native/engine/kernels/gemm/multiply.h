// Splits a matrix product among the threads.
#pragma once

#include <c10/util/FunctionRef.h>

#include <utility>

#include "engine/kernels/gemm/panels.h"

namespace ltn {

// Numbers the tiles of a product by block of rows, then by panel, so that a range of them is a good share for a thread.
// With many rows the threads therefore split the rows. With few they split the panels, and each thread reads only its
// own weights.
class Tiling {
 public:
  Tiling(int64_t rows, int64_t panels, int64_t depth);

  int64_t count() const { return tiles_ * panels_; }
  int64_t work() const { return work_; }

  // Calls multiply(panel, first row, end row) to cover these tiles.
  void Cover(int64_t first, int64_t end, c10::function_ref<void(int64_t, int64_t, int64_t)> multiply) const;

 private:
  int64_t rows_;
  int64_t panels_;
  int64_t tiles_;
  int64_t blocks_;
  int64_t work_;
};

// Launches multiply(panel, first row, end row) to cover every row of every panel.
template <class Use>
void LaunchPanels(int64_t rows, int64_t panels, int64_t depth, Use multiply) {
  const Tiling tiling(rows, panels, depth);
  Launch(tiling.count(), tiling.work(),
         [tiling, multiply = std::move(multiply)](int64_t first, int64_t end) { tiling.Cover(first, end, multiply); });
}

// The rows must be one run each.
void Multiply(const Rows& rows, const Panels& panels, const Destination& to);

inline Rows DenseRows(const float* data, int64_t count, int64_t depth) { return {data, count, depth, depth}; }

}  // namespace ltn
