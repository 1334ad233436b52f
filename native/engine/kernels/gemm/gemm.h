// oneDNN's product is as fast on large inputs, but it looks a primitive up on every call and generates code for every
// new number of rows, and both cost more than a small model does. This kernel does neither.
#pragma once

#include <cstdint>
#include <span>

namespace ltn {

enum class Activation { kNone, kRelu, kGelu };

// output = activation(input * weights + bias + residual), all float32 and row-major.
struct MatrixProduct {
  const float* input;
  // Panels of the kernel's panel_width columns, each of `depth` rows, the last padded with zeros.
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

struct GemmKernel {
  // As at::get_cpu_capability() names the processors that it is for.
  const char* capability;
  int64_t panel_width;
  // Computes one panel of the output, for some of its rows.
  void (*multiply)(const MatrixProduct& product, int64_t panel, int64_t first_row, int64_t end_row);
};

// Each family of processors has a file and a table, which is empty in a build for another.
std::span<const GemmKernel> X86GemmKernels();

// Null where there is none for this CPU.
const GemmKernel* ChosenGemmKernel();

}  // namespace ltn
