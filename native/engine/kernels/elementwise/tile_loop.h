// The loop of a Formula whose terms all have one size.
#pragma once

#include "engine/kernels/elementwise/formula.h"

namespace ltn {

class TileLoop {
 public:
  // `output` is dense, in this order.
  TileLoop(const at::Tensor& output, AxisOrder order);

  // Each returns a slot, which later steps name as an operand. A tensor is broadcast to the output. It holds float32 or
  // booleans, or is one number.
  int AddSource(const at::Tensor& tensor);
  int AddNumber(float number);
  int AddStep(const Term& term, std::array<int, 3> operands);

  // The last step writes the output.
  void Run() &&;

 private:
  struct Slot {
    Term::Kind kind;
    // For a tensor. It has a stride for each of `sizes_`.
    const void* data = nullptr;
    at::ScalarType dtype = at::kFloat;
    at::DimVector strides = {};
    // Whether the slot has one value for the whole output.
    bool repeats = false;
    float number = 0;
    std::array<int, 3> operands = {};
    Activation activation = {};
    Arithmetic arithmetic = {};
  };

  void MergeAxes();
  void RunTiles(int64_t first, int64_t end) const;

  float* output_;
  AxisOrder order_;
  // In the order of memory. After MergeAxes there are at least two, the rows and the columns.
  at::DimVector sizes_;
  std::vector<Slot> slots_;
  int64_t tile_rows_ = 0;
  int64_t tile_columns_ = 0;
};

}  // namespace ltn
