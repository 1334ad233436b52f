#pragma once

#include <cstdint>

namespace ltn {

enum class Activation { kNone, kRelu, kGelu };

// output = activation(input * weights + bias + residual), all float32 and row-major.
struct MatrixProduct {
  const float* input;
  // Panels of PanelWidth() columns, each of `depth` rows, the last padded with zeros.
  const float* weights;
  // Padded like a row of the weights.
  const float* bias;
  // May be null.
  const float* residual;
  float* output;
  int64_t rows;
  int64_t depth;
  int64_t columns;
  Activation activation;
};

// 0 where there is no kernel for this CPU.
int64_t PanelWidth();

// Computes one panel of the output, for some of its rows.
void MultiplyPanel(const MatrixProduct& product, int64_t panel, int64_t first_row, int64_t end_row);

}  // namespace ltn
