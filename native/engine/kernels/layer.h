// The objects that implement our own operators. Each node of such an operator owns one.
#pragma once

#include <optional>

#include "engine/kernels/gemm/kernel_choice.h"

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
  // Replaces the kernel's inputs, which are on top of the stack, by its outputs.
  virtual void Run(torch::jit::Stack& stack, size_t inputs) = 0;
};

// A kernel with prepared weights and two inputs. The second input is the epilogue's other tensor, or None.
class Layer : public Kernel {
 public:
  virtual at::Tensor Apply(const at::Tensor& input, const std::optional<at::Tensor>& other) = 0;

  void Run(torch::jit::Stack& stack, size_t) final {
    const auto other = torch::jit::pop(stack).toOptional<at::Tensor>();
    stack.back() = Apply(stack.back().toTensor(), other);
  }
};

// The operators after a linear layer or a convolution that are fused into it: either adding another tensor and then an
// activation, or an activation and then multiplying by another tensor.
struct Epilogue {
  bool multiplies = false;
  // `y += other` keeps y's dtype and shape, where `y + other` promotes and broadcasts.
  bool is_in_place = false;
  // Whether `other` is the left operand. The order matters because a result takes its left operand's layout.
  bool other_first = false;
  Activation activation;

  // Applies the epilogue with LibTorch's operators, for inputs that the vector kernels cannot handle.
  at::Tensor Apply(at::Tensor y, const std::optional<at::Tensor>& other) const;

  // Adds the epilogue to a vector kernel's destination. `other` must be undefined or have the output's layout.
  Destination Into(Destination to, const at::Tensor& other) const;
};

}  // namespace ltn
