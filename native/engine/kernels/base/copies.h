// Copies of float32 numbers between any two layouts.
#pragma once

#include <vector>

#include "engine/kernels/base/views.h"

namespace ltn {

// Several copies that run as one task. None may read what another writes.
class Copies {
 public:
  // The two views have the same sizes.
  void Add(const View& to, const View& from);
  void Fill(const View& to, float value);
  void Run() &&;

 private:
  struct Axis {
    int64_t size;
    int64_t to;
    int64_t from;
  };

  // A copy that is cut into small matrices, which one loop for each of `axes` goes through.
  struct Blocks {
    float* to;
    // Null for a fill.
    const float* from;
    float value;
    Axis rows;
    Axis columns;
    int64_t rows_in_block;
    int64_t columns_in_block;
    // The last two step through the rows and the columns, in either order.
    c10::SmallVector<Axis, 4> axes;
    bool has_columns_last;
    int64_t count;

    void Copy(int64_t first, int64_t end) const;
  };

  void Add(const View& to, const float* from, at::IntArrayRef from_strides, float value);

  std::vector<Blocks> copies_;
  int64_t numbers_ = 0;
};

at::Tensor Copied(const at::Tensor& tensor, const AxisOrder& order);

// Each returns its argument if that has the layout already. InOrder requires IsPlainFloat.
at::Tensor InOrder(const at::Tensor& tensor, const AxisOrder& order);
at::Tensor Contiguous(const at::Tensor& tensor);

// A tensor as rows that are evenly spaced, each of which is its fastest axis.
struct StridedMatrix {
  at::Tensor tensor;
  int64_t stride = 0;
};
// Copies the tensor unless it is such a matrix in this order, as a slice of a dense tensor's fastest axis is.
StridedMatrix AsMatrix(const at::Tensor& tensor, const AxisOrder& order);

// `before` and `after` have a width for each axis.
at::Tensor Padded(const at::Tensor& tensor, at::IntArrayRef before, at::IntArrayRef after, float value,
                  const AxisOrder& order);

}  // namespace ltn
