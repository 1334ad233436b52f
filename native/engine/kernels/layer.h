// What a node of one of our own operators owns and runs.
#pragma once

#include <optional>

#include "engine/kernels/gemm/kernel_choice.h"

namespace ltn {

// The parts of its inputs that a kernel computes each by itself. So it can take the parts of several requests at once.
struct Independence {
  enum Unit {
    kElements,
    // The last axis.
    kRows,
    // The entries on axis 0, once the inputs have at least `rank` axes.
    kSamples,
    // The same for a query, a key, a value and their masks.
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
  // For a kernel of samples that is given its axes as inputs: whether these leave axis 0 of this rank alone.
  virtual bool KeepsSamplesApart(c10::ArrayRef<c10::IValue>, int64_t) const { return true; }
  // Replaces its inputs, which are the last on the stack, by its outputs.
  virtual void Run(torch::jit::Stack& stack, size_t inputs) = 0;
};

// An operator with its weights made ready. Its node has two inputs, the second of which is for its epilogue, or None.
class Layer : public Kernel {
 public:
  virtual at::Tensor Apply(const at::Tensor& input, const std::optional<at::Tensor>& other) = 0;

  void Run(torch::jit::Stack& stack, size_t) final {
    const auto other = torch::jit::pop(stack).toOptional<at::Tensor>();
    stack.back() = Apply(stack.back().toTensor(), other);
  }
};

// The steps that follow a linear layer or a convolution in the graph, and that its kernel takes over: an addition of
// another tensor and an activation, or an activation and a multiplication by another tensor.
struct Epilogue {
  bool multiplies = false;
  // `y += other` keeps y's dtype and shape, where `y + other` promotes and broadcasts.
  bool is_in_place = false;
  // A result is laid out like its first operand.
  bool other_first = false;
  Activation activation;

  // The same steps by LibTorch's operators, for the inputs that a kernel does not take.
  at::Tensor Apply(at::Tensor y, const std::optional<at::Tensor>& other) const;

  // For a kernel. `other` is undefined, or is laid out like the output.
  Destination Into(Destination to, const at::Tensor& other) const;
};

}  // namespace ltn
