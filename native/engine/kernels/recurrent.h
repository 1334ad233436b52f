#pragma once

#include <memory>
#include <vector>

#include "engine/kernels/base/kernel.h"

namespace ltn {

struct RecurrentDefinition {
  // False for a GRU.
  bool is_lstm;
  // A cell computes one step of one layer, and its input has no time axis.
  bool is_cell;
  // For each layer and direction: the input weight, the hidden weight, and then their two biases if `has_biases`.
  std::vector<at::Tensor> weights;
  bool has_biases;
  int64_t layers = 1;
  bool is_bidirectional = false;
  bool is_batch_first = false;
};

// The kernel takes the input and the state, and has the outputs of LibTorch's operator. Returns null for unsupported
// weights.
std::unique_ptr<Kernel> PackRecurrent(RecurrentDefinition definition);

}  // namespace ltn
