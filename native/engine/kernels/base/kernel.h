// The objects that implement our own operators. Each node of such an operator owns one.
#pragma once

#include "engine/kernels/base/kernel_choice.h"

namespace ltn {

// Which parts of its inputs a kernel computes independently. Lockstep joins several requests along those parts.
struct Independence {
  enum Unit {
    kElements,
    // Rows, which run along the last axis.
    kRows,
    // The entries on axis 0, provided that the inputs have at least `rank` axes.
    kSamples,
    // The entries on axis 0 of a query, a key, a value and their masks.
    kAttention,
    // The entries on `input_axis` of the input, and on `state_axis` of the state. Both have `rank` axes.
    kSequences,
  };

  Unit unit;
  bool has_weights = false;
  int64_t rank = 0;
  int64_t input_axis = 0;
  int64_t state_axis = 0;
};

class Kernel {
 public:
  virtual ~Kernel() = default;
  virtual Independence IndependentParts() const = 0;
  // For a kSamples kernel that takes axes as inputs: whether those axes exclude axis 0 of a tensor of this rank.
  virtual bool KeepsSamplesApart(c10::ArrayRef<c10::IValue>, int64_t) const { return true; }
  // Whether the kernel reads and writes elements only through Launch and LibTorch's operators, so that a planned call
  // may record it.
  virtual bool LaunchesAllWork() const { return false; }
  // Replaces the kernel's inputs, which are on top of the stack, by its outputs.
  virtual void Run(torch::jit::Stack& stack, size_t inputs) = 0;
};

}  // namespace ltn
