#include "engine/passes/matching/formulas.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <limits>
#include <string_view>
#include <utility>

#include "engine/passes/matching/convolutions.h"

namespace ltn {
namespace {

constexpr float kEndless = std::numeric_limits<float>::infinity();

// The name without the mark of an in-place operator. Empty unless the node makes one tensor from a tensor.
std::string_view ElementwiseName(const Node* node) {
  if (node == nullptr || !node->kind().is_aten() || node->outputs().size() != 1 || !IsTensor(node->output()) ||
      node->inputs().empty() || !IsTensor(node->input(0)) || InputNamed(node, "out") != nullptr)
    return {};
  const std::string_view name = node->kind().toUnqualString();
  return name.ends_with('_') ? name.substr(0, name.size() - 1) : name;
}

// LibTorch refuses some of the numbers that are too large for float32.
bool FitsFloat(std::optional<double> number) {
  return number && !(std::isfinite(*number) && std::abs(*number) > FLT_MAX);
}

std::optional<float> Parameter(const Node* node, size_t index, std::optional<float> if_none = std::nullopt) {
  if (index >= node->inputs().size() || IsTensor(node->input(index))) return std::nullopt;
  if (IsNone(node->input(index))) return if_none;
  const auto number = ConstantNumber(node->input(index));
  return FitsFloat(number) ? std::optional<float>(*number) : std::nullopt;
}

std::optional<Activation> Clamping(std::optional<float> low, std::optional<float> high) {
  const bool is_range = low && high && *low <= *high && (std::isfinite(*low) || std::isfinite(*high));
  return is_range ? std::optional(Activation{Activation::kClamp, *low, *high}) : std::nullopt;
}

}  // namespace

std::optional<Activation> ReadActivation(const Node* node) {
  constexpr float kSeluScale = 1.05070099f, kSeluAlpha = 1.67326324f;
  static const auto* plain = new std::unordered_map<std::string_view, Activation>{
      {"relu", {Activation::kClamp, 0, kEndless}},
      {"relu6", {Activation::kClamp, 0, 6}},
      {"selu", {Activation::kElu, kSeluAlpha * kSeluScale, kSeluScale}},
      {"silu", {Activation::kSilu}},
      {"mish", {Activation::kMish}},
      {"sigmoid", {Activation::kSigmoid}},
      {"tanh", {Activation::kTanh}},
      {"hardsigmoid", {Activation::kHardSigmoid}},
      {"hardswish", {Activation::kHardSwish}},
      {"abs", {Activation::kAbs}},
      {"erf", {Activation::kErf}},
      {"exp", {Activation::kExp}},
      {"log", {Activation::kLog}},
      {"log1p", {Activation::kLogOfOnePlus}},
      {"sqrt", {Activation::kSquareRoot}},
  };
  const std::string_view name = ElementwiseName(node);
  if (name.empty()) return std::nullopt;
  if (plain->contains(name) && node->inputs().size() == 1) return plain->at(name);
  const auto first = Parameter(node, 1), second = Parameter(node, 2);
  if (name == "hardtanh" || name == "clamp" || name == "clip")
    return Clamping(Parameter(node, 1, -kEndless), Parameter(node, 2, kEndless));
  if (name == "clamp_min") return Clamping(first, kEndless);
  if (name == "clamp_max") return Clamping(-kEndless, first);
  if (name == "leaky_relu" && first) return Activation{Activation::kLeakyRelu, *first};
  if (name == "elu" && first && second && Parameter(node, 3) == 1)
    return Activation{Activation::kElu, *first * *second, *second};
  if (name == "softplus" && first > 0 && second) return Activation{Activation::kSoftplus, *first, *second};
  if (name == "gelu" && node->inputs().size() == 2) {
    const auto approximation = torch::jit::toIValue(node->input(1));
    if (approximation == c10::IValue("none")) return Activation{Activation::kGelu};
    if (approximation == c10::IValue("tanh")) return Activation{Activation::kTanhGelu};
  }
  const auto slope = name == "prelu" ? ConstantTensor(node->input(1)) : std::nullopt;
  if (slope && IsPlainFloat(*slope) && slope->numel() == 1 && slope->dim() <= 1)
    return Activation{Activation::kLeakyRelu, slope->item<float>()};
  return std::nullopt;
}

bool FormulaReader::Add(Node* node) {
  const int result = Read(node);
  if (result < 0 || formula.size() > kMaxTerms) return false;
  if (!MutatedInputs(node).empty()) formula[result].has_sizes_of = terms_.at(node->input(0));
  terms_[node->output()] = result;
  return true;
}

int FormulaReader::Read(Node* node) {
  using enum Arithmetic;
  const std::string_view name = ElementwiseName(node);
  if (name.empty()) return -1;
  const size_t count = node->inputs().size();
  const int x = TermOf(node->input(0));
  if (const auto activation = ReadActivation(node)) return Map(*activation, x);
  if (count == 1) {
    if (name == "neg") return Combine(kMultiply, x, Number(-1));
    if (name == "square") return Combine(kMultiply, x, x);
    if (name == "rsqrt") return Combine(kDivide, Number(1), Map({Activation::kSquareRoot}, x));
    return name == "reciprocal" ? Combine(kDivide, Number(1), x) : -1;
  }
  if (name == "batch_norm") {
    const auto mean = ConstantTensor(InputNamed(node, "running_mean"));
    const auto affine =
        mean && HasFloats(*mean) && mean->dim() == 1 ? ReadBatchNorm(node, node->input(0), *mean) : std::nullopt;
    if (!affine) return -1;
    const int scaled = Combine(kMultiply, x, PerChannel(x, affine->scale));
    return Combine(kAdd, scaled, PerChannel(x, affine->offset));
  }
  if (name == "prelu") return Combine(kPrelu, x, PerChannel(x, ConstantTensor(node->input(1)).value_or(at::Tensor())));
  if (name == "pow") return ReadPower(x, node->input(1));
  const int y = TermOf(node->input(1));
  if (count == 2) {
    if (name == "mul") return Combine(kMultiply, x, y);
    if (name == "div" || name == "true_divide") return Combine(kDivide, x, y);
    if (!IsTensor(node->input(1))) return -1;
    if (name == "maximum" || name == "max") return Combine(kMaximum, x, y);
    return name == "minimum" || name == "min" ? Combine(kMinimum, x, y) : -1;
  }
  if (count != 3) return -1;
  if (name == "where") return Choose(x, y, TermOf(node->input(2)));
  if (name == "masked_fill") return Choose(y, Number(ConstantNumber(node->input(2))), x);
  const auto alpha = Parameter(node, 2);
  const auto scaled = [&](int term) { return alpha == 1 ? term : Combine(kMultiply, term, Number(alpha)); };
  if (name == "add" || name == "sub") return Combine(name == "add" ? kAdd : kSubtract, x, scaled(y));
  return name == "rsub" ? Combine(kSubtract, y, scaled(x)) : -1;
}

// These are the powers that LibTorch too computes without `pow`.
int FormulaReader::ReadPower(int base, const Value* exponent) {
  using enum Arithmetic;
  const double power = IsTensor(exponent) ? 0 : ConstantNumber(exponent).value_or(0);
  if (power == 0.5) return Map({Activation::kSquareRoot}, base);
  if (power == -0.5) return Combine(kDivide, Number(1), Map({Activation::kSquareRoot}, base));
  if (power == -1) return Combine(kDivide, Number(1), base);
  if (power != 2 && power != 3 && power != -2) return -1;
  const int square = Combine(kMultiply, base, base);
  return power == 2 ? square : power == 3 ? Combine(kMultiply, square, base) : Combine(kDivide, Number(1), square);
}

int FormulaReader::TermOf(Value* value) {
  if (const auto known = terms_.find(value); known != terms_.end()) return known->second;
  const size_t position = std::ranges::find(inputs, value) - inputs.begin();
  if (position == inputs.size()) {
    if (!IsTensor(value) && !value->type()->isSubtypeOf(*c10::NumberType::get())) return -1;
    if (!IsTensor(value) && value->node()->kind() == prim::Constant) return Number(ConstantNumber(value));
    if (const auto constant = holds_constants_ ? ConstantTensor(value) : std::nullopt)
      return terms_[value] = Append({.kind = Term::kTensor, .tensor = *constant});
    inputs.push_back(value);
  }
  return terms_[value] = Append({.kind = Term::kInput, .input = position});
}

int FormulaReader::Number(std::optional<double> number) {
  return FitsFloat(number) ? Append({.kind = Term::kNumber, .number = static_cast<float>(*number)}) : -1;
}

int FormulaReader::PerChannel(int of, const at::Tensor& vector) {
  if (of < 0 || !HasFloats(vector) || vector.dim() != 1) return -1;
  return Append({.kind = Term::kPerChannel, .operands = {of, -1, -1}, .tensor = vector.contiguous()});
}

int FormulaReader::Map(Activation activation, int operand) {
  return operand < 0 ? -1 : Append({Term::kMap, {operand, -1, -1}, activation});
}

int FormulaReader::Combine(Arithmetic kind, int left, int right) {
  return std::min(left, right) < 0 ? -1 : Append({Term::kCombine, {left, right, -1}, {}, kind});
}

int FormulaReader::Choose(int flags, int if_set, int otherwise) {
  return std::min({flags, if_set, otherwise}) < 0 ? -1 : Append({Term::kChoose, {flags, if_set, otherwise}});
}

int FormulaReader::Append(Term term) {
  formula.push_back(std::move(term));
  return formula.size() - 1;
}

}  // namespace ltn
