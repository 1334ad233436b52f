#include "engine/kernels/numbers.h"

#include <ATen/ScalarOps.h>
#include <c10/util/generic_math.h>
#include <c10/util/safe_numerics.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <iterator>
#include <limits>
#include <utility>

namespace ltn {
namespace {

using c10::IValue;

constexpr const char* kSizeOverflow = "A size does not fit in 64 bits.";

int64_t AddSizes(int64_t a, int64_t b) {
  using Limits = std::numeric_limits<int64_t>;
  TORCH_CHECK(b > 0 ? a <= Limits::max() - b : a >= Limits::min() - b, kSizeOverflow);
  return a + b;
}

int64_t MultiplySizes(int64_t a, int64_t b) {
  int64_t product = 0;
  TORCH_CHECK(!c10::mul_overflows(a, b, &product), kSizeOverflow);
  return product;
}

template <class Number>
Number Divisor(Number value) {
  TORCH_CHECK(value != 0, "Division by zero.");
  return value;
}

int64_t FloorDivide(int64_t a, int64_t b) {
  return b == -1 ? MultiplySizes(a, -1) : c10::div_floor_integer(a, Divisor(b));
}

template <class Number>
Number WithSignOf(Number divisor, Number remainder) {
  return remainder != 0 && (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
}

IValue Power(int64_t base, int64_t exponent) {
  if (exponent < 0 || (base >= -1 && base <= 1)) return std::pow(base, exponent);
  int64_t power = 1;
  while (exponent-- > 0) power = MultiplySizes(power, base);
  return power;
}

int64_t ShiftOf(int64_t bits) {
  TORCH_CHECK(bits >= 0, "Negative shift count.");
  return std::min<int64_t>(bits, 63);
}

struct NumberRule {
  std::string_view name;
  size_t operands;
  // `whole` is for integers and booleans. If it is null, they are converted to floats and go to `real`.
  IValue (*whole)(int64_t, int64_t);
  IValue (*real)(double, double);
};

template <class Compare>
constexpr NumberRule Comparison(std::string_view name) {
  constexpr auto compare = [](auto a, auto b) -> IValue { return Compare()(a, b); };
  return {name, 2, compare, compare};
}

constexpr auto kLarger = [](auto a, auto b) -> IValue { return std::max(a, b); };
constexpr auto kSmaller = [](auto a, auto b) -> IValue { return std::min(a, b); };
constexpr auto kIsZero = [](auto a, auto) -> IValue { return a == 0; };

// "pos" must have code 0, which only converts its operand to the result's type. `int`, `float` and `trunc` use it too.
constexpr NumberRule kNumberRules[] = {
    {"pos", 1, nullptr, nullptr},
    {"add", 2, [](int64_t a, int64_t b) -> IValue { return AddSizes(a, b); },
     [](double a, double b) -> IValue { return a + b; }},
    {"sub", 2, [](int64_t a, int64_t b) -> IValue { return AddSizes(a, MultiplySizes(b, -1)); },
     [](double a, double b) -> IValue { return a - b; }},
    {"mul", 2, [](int64_t a, int64_t b) -> IValue { return MultiplySizes(a, b); },
     [](double a, double b) -> IValue { return a * b; }},
    {"neg", 1, [](int64_t a, int64_t) -> IValue { return MultiplySizes(a, -1); },
     [](double a, double) -> IValue { return -a; }},
    {"floordiv", 2, [](int64_t a, int64_t b) -> IValue { return FloorDivide(a, b); },
     [](double a, double b) -> IValue { return c10::div_floor_floating(a, Divisor(b)); }},
    {"mod", 2, [](int64_t a, int64_t b) -> IValue { return WithSignOf<int64_t>(b, b == -1 ? 0 : a % Divisor(b)); },
     [](double a, double b) -> IValue { return WithSignOf(b, std::fmod(a, Divisor(b))); }},
    {"truediv", 2, nullptr, [](double a, double b) -> IValue { return a / Divisor(b); }},
    {"pow", 2, Power, [](double a, double b) -> IValue { return std::pow(a, b); }},
    {"sym_sqrt", 1, nullptr, [](double a, double) -> IValue { return std::sqrt(a); }},
    {"floor", 1, nullptr, [](double a, double) -> IValue { return std::floor(a); }},
    {"ceil", 1, nullptr, [](double a, double) -> IValue { return std::ceil(a); }},
    {"sym_max", 2, kLarger, kLarger},
    {"sym_min", 2, kSmaller, kSmaller},
    {"sym_not", 1, kIsZero, kIsZero},
    {"and_", 2, [](int64_t a, int64_t b) -> IValue { return a & b; }, nullptr},
    {"or_", 2, [](int64_t a, int64_t b) -> IValue { return a | b; }, nullptr},
    {"lshift", 2, [](int64_t a, int64_t b) -> IValue { return MultiplySizes(a, Power(2, ShiftOf(b)).toInt()); },
     nullptr},
    {"rshift", 2, [](int64_t a, int64_t b) -> IValue { return a >> ShiftOf(b); }, nullptr},
    Comparison<std::equal_to<>>("eq"),
    Comparison<std::not_equal_to<>>("ne"),
    Comparison<std::less<>>("lt"),
    Comparison<std::less_equal<>>("le"),
    Comparison<std::greater<>>("gt"),
    Comparison<std::greater_equal<>>("ge"),
};

IValue Apply(const NumberRule& rule, const at::Scalar& a, const at::Scalar& b) {
  if (rule.whole != nullptr && a.isIntegral(true) && b.isIntegral(true)) return rule.whole(a.toLong(), b.toLong());
  TORCH_CHECK(rule.real != nullptr, rule.name, " needs integers.");
  return rule.real(a.toDouble(), b.toDouble());
}

}  // namespace

std::optional<NumberFunction> FindNumberFunction(std::string_view name) {
  if (name == "trunc" || name == "sym_int" || name == "sym_float") name = "pos";
  if (name == "_sym_sqrt") name = "sym_sqrt";
  const auto found = std::ranges::find(kNumberRules, name, &NumberRule::name);
  if (found == std::end(kNumberRules)) return std::nullopt;
  return NumberFunction{found - kNumberRules, found->operands};
}

void RunNumber(torch::jit::Stack& stack) {
  const auto inputs = torch::jit::last(stack, 4);
  const auto code = static_cast<size_t>(inputs[0].toInt());
  TORCH_CHECK(code < std::size(kNumberRules), "There is no such function of numbers.");
  IValue result = code == 0 ? inputs[1] : Apply(kNumberRules[code], inputs[1].toScalar(), inputs[2].toScalar());
  const auto kind = static_cast<c10::TypeKind>(inputs[3].toInt());
  if (kind == c10::TypeKind::IntType) result = result.toScalar().toLong();
  if (kind == c10::TypeKind::FloatType) result = result.toScalar().toDouble();
  if (kind == c10::TypeKind::BoolType) result = result.toScalar().toBool();
  torch::jit::drop(stack, 3);
  stack.back() = std::move(result);
}

at::Tensor WrapNumber(const IValue& number) { return at::native::wrapped_scalar_tensor(number.toScalar()); }

}  // namespace ltn
