#pragma once

#include <torch/csrc/jit/runtime/interpreter.h>

#include <memory>
#include <utility>

#include "engine/kernels/layer.h"

namespace ltn {

// A faster way through some steps of a graph. For the inputs that it does not take, those very steps run.
class Shortcut : public Kernel {
 public:
  // Undefined for inputs that it does not take.
  virtual at::Tensor Try(c10::ArrayRef<c10::IValue> inputs) const = 0;

  void SetPlainSteps(const std::shared_ptr<torch::jit::Graph>& steps) {
    plain_steps_ = torch::jit::Code(steps, "steps");
  }

  void Run(torch::jit::Stack& stack, size_t inputs) final {
    at::Tensor result = Try(torch::jit::last(stack, inputs));
    if (!result.defined()) return torch::jit::InterpreterState(plain_steps_).run(stack);
    torch::jit::drop(stack, inputs);
    stack.emplace_back(std::move(result));
  }

 private:
  torch::jit::Code plain_steps_;
};

}  // namespace ltn
