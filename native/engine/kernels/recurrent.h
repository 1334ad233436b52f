#pragma once

#include <memory>
#include <vector>

#include "engine/kernels/layer.h"

namespace ltn {

struct RecurrentDefinition {
  // Or else a GRU.
  bool is_lstm;
  // One step of one layer, without an axis for time.
  bool is_cell;
  // For each layer and direction: the weights of the input and of the hidden state, and their biases if there are any.
  std::vector<at::Tensor> weights;
  bool has_biases;
  int64_t layers = 1;
  bool is_bidirectional = false;
  bool is_batch_first = false;
};

// Its node takes the input and the state, and has the outputs of LibTorch's operator. Null for weights that it does not
// take.
std::unique_ptr<Kernel> PackRecurrent(RecurrentDefinition definition);

}  // namespace ltn
