#include "engine/kernels/arithmetic.h"

#include <ATen/EmptyTensor.h>

#include <algorithm>
#include <utility>

namespace ltn {

namespace {

// LibTorch spends about 2 µs on wrapping the number and building an iterator. A plain loop handles this many elements
// in that time.
constexpr int64_t kMaxLoopedElements = 1024;

// Stricter than is_contiguous(), which ignores axes of size 1. LibTorch's result would inherit their strides.
bool HasUsualStrides(const at::Tensor& tensor) {
  int64_t expected = 1;
  for (int64_t axis = tensor.dim() - 1; axis >= 0; expected *= tensor.size(axis--)) {
    if (tensor.stride(axis) != expected) return false;
  }
  return expected > 0;
}

class ScalarArithmetic : public Layer {
 public:
  ScalarArithmetic(c10::Symbol kind, c10::IValue operand, float number)
      : kind_(kind), operand_(std::move(operand)), number_(number) {}

  Independence IndependentParts() const override { return {Independence::kElements}; }

  at::Tensor Apply(const at::Tensor& input, const std::optional<at::Tensor>&) override {
    if (!IsPlainFloat(input) || input.dim() == 0 || input.numel() > kMaxLoopedElements || !HasUsualStrides(input)) {
      return operand_.isTensor() ? Compute(input, operand_.toTensor()) : Compute(input, operand_.toScalar());
    }
    at::Tensor output = at::detail::empty_cpu(input.sizes(), at::kFloat);
    const float* first = input.const_data_ptr<float>();
    std::transform(first, first + input.numel(), output.mutable_data_ptr<float>(),
                   [&](float x) { return Compute(x, number_); });
    return output;
  }

 private:
  template <class Left, class Right>
  Left Compute(const Left& x, const Right& y) const {
    if (kind_ == c10::aten::add) return x + y;
    if (kind_ == c10::aten::sub) return x - y;
    return kind_ == c10::aten::mul ? x * y : x / y;
  }

  const c10::Symbol kind_;
  const c10::IValue operand_;
  const float number_;
};

}  // namespace

std::unique_ptr<Layer> MakeScalarArithmetic(c10::Symbol kind, c10::IValue operand, float number) {
  return std::make_unique<ScalarArithmetic>(kind, std::move(operand), number);
}

}  // namespace ltn
