#pragma once

#include <torch/csrc/jit/runtime/interpreter.h>

#include <memory>
#include <mutex>
#include <utility>

#include "engine/base/failure.h"
#include "engine/kernels/base/kernel.h"

namespace ltn {

// One kernel that replaces several operators of a graph. For inputs that it cannot handle, the original operators run.
class FusedKernel : public Kernel {
 public:
  // Returns an undefined tensor for inputs that the kernel cannot handle.
  virtual at::Tensor Try(c10::ArrayRef<c10::IValue> inputs) const = 0;

  void SetFallback(std::shared_ptr<torch::jit::Graph> steps) { steps_ = std::move(steps); }

  void Run(torch::jit::Stack& stack, size_t inputs) final {
    at::Tensor result = Try(torch::jit::last(stack, inputs));
    if (!result.defined()) {
      std::call_once(compiling_, [&] { fallback_ = torch::jit::Code(steps_, std::string(kFusedSteps)); });
      return torch::jit::InterpreterState(fallback_).run(stack);
    }
    torch::jit::drop(stack, inputs);
    stack.emplace_back(std::move(result));
  }

 private:
  std::shared_ptr<torch::jit::Graph> steps_;
  std::once_flag compiling_;
  torch::jit::Code fallback_;
};

}  // namespace ltn
