#include "engine/model/operator_guards.h"

#include <ATen/ScalarOps.h>

#include <algorithm>
#include <limits>
#include <string>

#include "engine/base/failure.h"

namespace ltn {
namespace {

at::Tensor AsTensor(const c10::IValue& value) {
  return value.isTensor() ? value.toTensor() : at::native::wrapped_scalar_tensor(value.toScalar());
}

bool IsOneOf(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name.substr(name.rfind(':') + 1)) > 0;
}

// The processor traps on the one quotient that does not fit: the most negative integer over -1. Euclid's algorithm can
// reach that from any divisor.
void RefuseOverflowingQuotient(const at::Tensor& first, const at::Tensor& second, bool is_euclid) {
  const at::ScalarType type = at::result_type(first, second);
  if (type != at::kInt && type != at::kLong) return;
  const int64_t least = type == at::kInt ? std::numeric_limits<int32_t>::min() : std::numeric_limits<int64_t>::min();
  const at::Tensor is_least = first.to(type).eq(least);
  const at::Tensor fatal = is_euclid ? is_least | second.to(type).eq(least) : is_least & second.to(type).eq(-1);
  if (fatal.any().item<bool>())
    throw Failure(code::kArgument, "the result for " + std::to_string(least) + " does not fit its dtype.");
}

}  // namespace

void RefuseFatalArguments(const c10::FunctionSchema& schema, c10::ArrayRef<c10::IValue> arguments) {
  const std::string& name = schema.name();
  const bool is_euclid = IsOneOf(name, {"gcd", "lcm"});
  const bool rounds = IsOneOf(name, {"div", "divide"}) && arguments.size() > 2 && !arguments[2].isNone();
  if (is_euclid || rounds || IsOneOf(name, {"floor_divide", "remainder", "fmod"})) {
    RefuseOverflowingQuotient(AsTensor(arguments[0]), AsTensor(arguments[1]), is_euclid);
  } else if (IsOneOf(name, {"repeat_interleave"})) {
    if (AsTensor(arguments[*schema.argumentIndexWithName("repeats")]).lt(0).any().item<bool>()) {
      throw Failure(code::kArgument, "repeats cannot be negative.");
    }
  } else if (IsOneOf(name, {"linalg_eigvals", "linalg_eig"}) &&
             !arguments[0].toTensor().isfinite().all().item<bool>()) {
    throw Failure(code::kArgument, "the matrix holds a NaN or an infinity.");
  }
}

}  // namespace ltn
