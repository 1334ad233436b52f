// What linear layers and convolutions have in common.
#pragma once

#include <memory>
#include <utility>

#include "engine/kernels/base/copies.h"
#include "engine/kernels/base/fused_kernel.h"

namespace ltn {

// A kernel with prepared weights and two inputs. The second input is the epilogue's other tensor, or None.
class Layer : public Kernel {
 public:
  virtual at::Tensor Apply(const at::Tensor& input, at::Tensor other) = 0;

  bool LaunchesAllWork() const final { return true; }

  void Run(torch::jit::Stack& stack, size_t) final {
    c10::IValue other = torch::jit::pop(stack);
    stack.back() = Apply(stack.back().toTensor(), other.isNone() ? at::Tensor() : std::move(other).toTensor());
  }
};

// The elementwise operators after a layer, which its kernel applies as it stores its sums.
struct Epilogue {
  // Dense vectors, or undefined. The bias includes the layer's own.
  at::Tensor scale;
  at::Tensor bias;
  Destination::Use use = Destination::kUnused;
  Activation activation;
  // The same operators as a kernel of their own, on the layer's plain result and the other tensor. Null if there are
  // none.
  std::shared_ptr<Kernel> steps;

  // For a result that the vector kernels could not finish.
  at::Tensor Apply(at::Tensor result, at::Tensor other) const {
    if (!steps) return result;
    torch::jit::Stack stack;
    stack.emplace_back(std::move(result));
    if (use != Destination::kUnused) stack.emplace_back(std::move(other));
    steps->Run(stack, stack.size());
    return std::move(stack.back()).toTensor();
  }

  Destination Into(float* output, int64_t stride, const StridedMatrix& other) const {
    return {output, stride, FloatsOf(scale), FloatsOf(bias), use, FloatsOf(other.tensor), other.stride, activation};
  }
};

}  // namespace ltn
