// What a node of one of our own operators owns and runs.
#pragma once

#include <optional>

#include "engine/kernels/gemm/kernel_choice.h"

namespace ltn {

class Kernel {
 public:
  virtual ~Kernel() = default;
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
