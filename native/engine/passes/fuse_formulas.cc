// Fuses formulas that models write as several operators, each of which would make its own pass over memory.
#include <cmath>
#include <numbers>
#include <utility>
#include <vector>

#include "engine/ir/layouts.h"
#include "engine/kernels/row_wise.h"
#include "engine/passes/matching/match.h"
#include "engine/passes/passes.h"

namespace ltn {
namespace {

bool IsAbout(const Value* value, double expected) {
  return std::abs(ConstantNumber(value).value_or(0) - expected) <= 1e-7 * expected;
}

// 0.5 * x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x ** 3))), with 0.5 multiplying either of the other two factors.
bool FuseTanhGelu(Node* root) {
  Match match;
  Value* x = nullptr;
  const auto is_times = [&](Value* value, double factor, const auto& is_rest) {
    return match.TakeEitherWay(value, "mul", [&](Value* a, Value* b) { return IsAbout(a, factor) && is_rest(b); });
  };
  const auto is_x = [&](Value* value) { return value == x; };
  const auto is_cube = [&](Value* value) {
    const Node* power = match.Take(value, {"pow"}, 2);
    return power != nullptr && ConstantNumber(power->input(1)) == 3 && (x = power->input(0));
  };
  const auto is_cubic = [&](Value* value) {
    return match.TakeEitherWay(value, "add",
                               [&](Value* a, Value* b) { return is_times(b, 0.044715, is_cube) && a == x; });
  };
  const auto is_gate = [&](Value* value) {
    return match.TakeEitherWay(value, "add", [&](Value* a, Value* b) {
      const Node* tanh = IsAbout(a, 1) ? match.Take(b, {"tanh"}, 1) : nullptr;
      return tanh != nullptr && is_times(tanh->input(0), std::sqrt(2 / std::numbers::pi), is_cubic);
    });
  };
  const bool fits = match.TakeEitherWay(root->output(), "mul", [&](Value* a, Value* b) {
    return (is_gate(b) && is_times(a, 0.5, is_x)) || (is_times(b, 0.5, is_gate) && a == x);
  });
  if (!fits || !match.CanFuse()) return false;
  // gelu rejects integers, and rounds half precision differently, so x must come from a float32 layer.
  const Node* source = Is(x->node(), {"view", "reshape"}) ? x->node()->input(0)->node() : x->node();
  const auto is_weight = [](const Value* input) { return IsPlainFloat(ConstantTensor(input).value_or(at::Tensor())); };
  if (!Is(source, {"linear", "addmm", "matmul"}) || !std::ranges::any_of(source->inputs(), is_weight)) return false;
  const torch::jit::WithInsertPoint here(root);
  Value* gelu = root->owningGraph()->insert(aten::gelu, {x}, {{"approximate", "tanh"}});
  gelu->node()->copyMetadata(root);
  root->output()->replaceAllUsesWith(gelu);
  return true;
}

// Reads a norm's gain or offset. Returns false unless the value is None or a constant vector of the right length.
bool ReadVector(const Value* value, Normalization& how, at::Tensor& vector) {
  std::optional<at::Tensor> tensor;
  if (!ReadOptionalTensor(value, tensor)) return false;
  if (!tensor) return true;
  if (!IsPlainFloat(*tensor) || tensor->dim() != 1 || tensor->numel() == 0 ||
      (how.length > 0 && tensor->numel() != how.length))
    return false;
  how.length = tensor->numel();
  vector = tensor->contiguous();
  return true;
}

bool FuseNormOperator(Node* node) {
  const auto shape = torch::jit::toIValue(node->input(1));
  const auto epsilon = ConstantNumber(InputNamed(node, "eps"));
  if (!shape || shape->toIntVector().size() != 1 || shape->toIntVector()[0] < 1 || !epsilon) return false;
  Normalization how{Is(node, {"layer_norm"}), static_cast<float>(*epsilon), shape->toIntVector()[0], {}, {}};
  if (!ReadVector(node->input(2), how, how.gain) || (how.centres && !ReadVector(node->input(3), how, how.offset)))
    return false;
  Match match;
  match.Add(node);
  return match.ReplaceBy("normalization", {node->input(0)}, FusedNormalization(std::move(how)));
}

// x * rsqrt(x.pow(2).mean(-1, keepdim=True) + epsilon), and the gain that may follow.
bool FuseRmsNorm(Node* root) {
  Match match;
  Value* x = nullptr;
  Normalization how{false, 0, 0, {}, {}};
  const auto is_mean_square = [&](Value* value) {
    const Node* mean = match.Take(value, {"mean"}, 4);
    const auto axes = mean != nullptr ? torch::jit::toIValue(mean->input(1)) : std::nullopt;
    if (!axes || !axes->isIntList() || axes->toIntVector() != std::vector<int64_t>{-1} ||
        !IsConstant(mean->input(2), true) || !IsNone(mean->input(3)))
      return false;
    const Node* square = match.Take(mean->input(0), {"pow", "mul"}, 2);
    return square != nullptr && square->input(0) == x &&
           (Is(square, {"pow"}) ? ConstantNumber(square->input(1)) == 2 : square->input(1) == x);
  };
  const bool fits = match.TakeEitherWay(root->output(), "mul", [&](Value* a, Value* b) {
    const Node* root_of = match.Take(b, {"rsqrt"}, 1);
    x = a;
    return root_of != nullptr && match.TakeEitherWay(root_of->input(0), "add", [&](Value* epsilon, Value* rest) {
      how.epsilon = ConstantNumber(epsilon).value_or(0);
      return ConstantNumber(epsilon) && is_mean_square(rest);
    });
  });
  if (!fits) return false;
  Chain tail(root);
  const auto is_to_float = [](const Node* node) {
    return Is(node, {"to"}) && node->inputs().size() == 5 &&
           ConstantNumber(node->input(1)) == static_cast<int>(at::kFloat) && !IsTensor(node->input(1));
  };
  if (Node* next = tail.Next(); next != nullptr && is_to_float(next)) tail.nodes.push_back(next);
  if (Node* next = tail.Next(); next != nullptr && Is(next, {"mul"}) && next->inputs().size() == 2 &&
                                ReadVector(next->input(next->input(0) == tail.result()), how, how.gain)) {
    tail.nodes.push_back(next);
  }
  for (Node* node : tail.nodes) match.Add(node);
  return match.ReplaceBy("normalization", {x}, FusedNormalization(std::move(how)));
}

// x * cos + cat(-x[..., half:], x[..., :half]) * sin
bool FuseRotation(Node* root) {
  Match match;
  std::vector<Value*> inputs;
  const auto is_turned = [&](Value* value, Value* sines) {
    Node* cat = match.Take(value, {"cat"}, 2);
    Node* halves = cat != nullptr ? cat->input(0)->node() : nullptr;
    if (halves == nullptr || halves->kind() != prim::ListConstruct || halves->inputs().size() != 2) return false;
    match.Add(halves);
    Node* negation = match.Take(halves->input(0), {"neg"}, 1);
    Node* second = negation != nullptr ? match.Take(negation->input(0), {"slice"}, 5) : nullptr;
    Node* first = match.Take(halves->input(1), {"slice"}, 5);
    if (!first || !second || first->input(0) != second->input(0) || ConstantNumber(first->input(4)) != 1 ||
        ConstantNumber(second->input(4)) != 1)
      return false;
    inputs = {first->input(0),  nullptr,         sines,           second->input(1), second->input(2),
              second->input(3), first->input(1), first->input(2), first->input(3),  cat->input(1)};
    return IsTensor(sines);
  };
  const auto is_straight = [&](Value* x, Value* cosines) { return x == inputs[0] && IsTensor(inputs[1] = cosines); };
  const bool fits = match.TakeEitherWay(root->output(), "add", [&](Value* a, Value* b) {
    // A sum takes its first operand's layout and the kernel's result takes x's, so x * cos must come first.
    return a == root->input(0) && match.TakeEitherWay(b, "mul", is_turned) &&
           match.TakeEitherWay(a, "mul", is_straight) && a->node()->input(0) == inputs[0];
  });
  return fits && match.ReplaceBy("rotation", inputs, FusedRotaryEmbedding());
}

}  // namespace

int FuseFormulas(Graph& graph, const PassContext& context) {
  const bool has_any = !NodesOf(graph, {"tanh", "rsqrt", "rms_norm", "layer_norm", "neg"}).empty();
  if (!has_any) return 0;
  // A fused kernel may give different strides to axes of size 1, so skip results whose layout is observed.
  const auto observed = FindObservedLayouts(graph, context.tree);
  int changes = 0;
  for (Node* node : NodesOf(graph, {"mul", "add", "layer_norm", "rms_norm"})) {
    if (!node->output()->hasUses() || observed.contains(node->output())) continue;
    changes += Is(node, {"add"})   ? FuseRotation(node)
               : Is(node, {"mul"}) ? FuseTanhGelu(node) || FuseRmsNorm(node)
                                   : FuseNormOperator(node);
  }
  return changes;
}

}  // namespace ltn
