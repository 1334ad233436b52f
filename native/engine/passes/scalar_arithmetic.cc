#include <ATen/EmptyTensor.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <utility>

#include "engine/passes/fusion.h"
#include "engine/passes/passes.h"

namespace ltn {
namespace {

// LibTorch spends about 2 µs making a tensor of the number and an iterator, in which time a plain loop does this many.
constexpr int64_t kMostLoopedElements = 1024;

class ScalarArithmetic : public Layer {
 public:
  ScalarArithmetic(c10::Symbol kind, c10::IValue operand, float number)
      : kind_(kind), operand_(std::move(operand)), number_(number) {}

  at::Tensor Run(const at::Tensor& input, const std::optional<at::Tensor>&) override {
    if (!IsPlainFloat(input) || input.dim() == 0 || input.numel() > kMostLoopedElements || !input.is_contiguous()) {
      return operand_.isTensor() ? Apply(input, operand_.toTensor()) : Apply(input, operand_.toScalar());
    }
    at::Tensor output = at::detail::empty_cpu(input.sizes(), at::kFloat);
    const float* first = input.const_data_ptr<float>();
    std::transform(first, first + input.numel(), output.mutable_data_ptr<float>(),
                   [&](float x) { return Apply(x, number_); });
    return output;
  }

 private:
  template <class Left, class Right>
  Left Apply(const Left& x, const Right& y) const {
    if (kind_ == aten::add) return x + y;
    if (kind_ == aten::sub) return x - y;
    return kind_ == aten::mul ? x * y : x / y;
  }

  const c10::Symbol kind_;
  const c10::IValue operand_;
  const float number_;
};

// A number, or the 0-d tensor that tracing makes of one.
std::optional<float> NumberIn(const c10::IValue& operand) {
  const bool wrapped = operand.isTensor() && operand.toTensor().defined() && operand.toTensor().dim() == 0 &&
                       operand.toTensor().layout() == at::kStrided && !operand.toTensor().is_quantized();
  const c10::IValue number = wrapped ? operand.toTensor().item() : operand;
  if (number.isInt()) return static_cast<float>(number.toInt());
  if (number.isDouble() && std::abs(number.toDouble()) < 1e38) return static_cast<float>(number.toDouble());
  return std::nullopt;
}

}  // namespace

int LoopScalarArithmetic(Graph& graph, const PassContext&) {
  int changes = 0;
  for (Node* node : NodesOf(graph, {"add", "sub", "mul", "div"})) {
    const bool has_alpha = Is(node, {"add", "sub"});
    if (node->inputs().size() != 2u + has_alpha || node->input(0)->type()->kind() != c10::TypeKind::TensorType)
      continue;
    if (has_alpha && torch::jit::toIValue(node->input(2)) != c10::IValue(1)) continue;
    const c10::IValue operand = torch::jit::toIValue(node->input(1)).value_or(c10::IValue());
    if (const auto number = NumberIn(operand)) {
      ReplaceByLayer(Chain(node), "arithmetic", node->input(0),
                     std::make_unique<ScalarArithmetic>(node->kind(), operand, *number));
      ++changes;
    }
  }
  return changes;
}

}  // namespace ltn
