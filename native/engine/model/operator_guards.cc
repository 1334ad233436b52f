#include "engine/model/operator_guards.h"

#include <ATen/ScalarOps.h>
#include <torch/version.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>
#include <utility>

#include "engine/base/failure.h"

namespace ltn {
namespace {

at::Tensor AsTensor(const c10::IValue& value) {
  return value.isTensor() ? value.toTensor() : at::native::wrapped_scalar_tensor(value.toScalar());
}

bool IsOneOf(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name.substr(name.rfind(':') + 1)) > 0;
}

// The processor traps on the one quotient that overflows: the most negative integer divided by -1. In gcd and lcm,
// Euclid's algorithm can reach that division if either operand is the most negative integer.
void RefuseOverflowingQuotient(const at::Tensor& first, const at::Tensor& second, bool is_euclid) {
  const at::ScalarType type = at::result_type(first, second);
  if (type != at::kInt && type != at::kLong) return;
  const int64_t least = type == at::kInt ? std::numeric_limits<int32_t>::min() : std::numeric_limits<int64_t>::min();
  const at::Tensor is_least = first.to(type).eq(least);
  const at::Tensor fatal = is_euclid ? is_least | second.to(type).eq(least) : is_least & second.to(type).eq(-1);
  if (fatal.any().item<bool>())
    throw Failure(code::kArgument, "the result for " + std::to_string(least) + " does not fit its dtype.");
}

// For int64, arange truncates the step to an integer and divides by it. LibTorch checks for zero only from 2.13 on.
void RefuseZeroStep(const c10::FunctionSchema& schema, c10::ArrayRef<c10::IValue> arguments) {
  const auto step = schema.argumentIndexWithName("step"), dtype = schema.argumentIndexWithName("dtype");
  if (!step || !dtype || arguments[*dtype].toOptional<at::ScalarType>() != at::kLong) return;
  if (std::abs(arguments[*step].toScalar().toDouble()) < 1)
    throw Failure(code::kExecution, "step must be nonzero, and int64 drops its fraction.");
}

// Pooling and padding add and multiply window sizes without checking for overflow. Sizes of 32 bits cannot overflow.
void RefuseHugeWindow(const c10::FunctionSchema& schema, c10::ArrayRef<c10::IValue> arguments) {
  for (size_t index = 0; index < arguments.size(); ++index) {
    if (!arguments[index].isIntList()) continue;
    const std::string& name = schema.arguments()[index].name();
    if (!IsOneOf(name, {"kernel_size", "stride", "pad", "padding", "output_padding", "dilation"})) continue;
    for (const int64_t size : arguments[index].toIntVector()) {
      if (!std::in_range<int32_t>(size)) throw Failure(code::kArgument, name + " must fit in 32 bits.");
    }
  }
}

// With enable_gqa, LibTorch divides the query's heads by those of the key and of the value.
void RefuseZeroHeads(const c10::FunctionSchema& schema, c10::ArrayRef<c10::IValue> arguments) {
  if (!arguments[*schema.argumentIndexWithName("enable_gqa")].toBool()) return;
  for (const char* name : {"key", "value"}) {
    const at::Tensor& heads = arguments[*schema.argumentIndexWithName(name)].toTensor();
    if (heads.dim() >= 3 && heads.size(-3) == 0)
      throw Failure(code::kArgument, std::string(name) + " needs at least one head for enable_gqa.");
  }
}

}  // namespace

void RefuseFatalArguments(const c10::FunctionSchema& schema, c10::ArrayRef<c10::IValue> arguments) {
  RefuseHugeWindow(schema, arguments);
  const std::string& name = schema.name();
  const bool is_euclid = IsOneOf(name, {"gcd", "lcm"});
  const bool rounds = IsOneOf(name, {"div", "divide"}) && arguments.size() > 2 && !arguments[2].isNone();
  if (is_euclid || rounds || IsOneOf(name, {"floor_divide", "remainder", "fmod"})) {
    RefuseOverflowingQuotient(AsTensor(arguments[0]), AsTensor(arguments[1]), is_euclid);
  } else if (IsOneOf(name, {"repeat_interleave"})) {
    if (AsTensor(arguments[*schema.argumentIndexWithName("repeats")]).lt(0).any().item<bool>()) {
      throw Failure(code::kArgument, "repeats cannot be negative.");
    }
  } else if (IsOneOf(name, {"scaled_dot_product_attention"})) {
    RefuseZeroHeads(schema, arguments);
  } else if (name.starts_with("aten::reflection_pad") || name.starts_with("aten::replication_pad")) {
    // LibTorch 2.11 reads the list before it checks its length.
    const size_t count = *schema.arguments()[1].N();
    if (arguments[1].toListRef().size() != count)
      throw Failure(code::kArgument, "padding must have " + std::to_string(count) + " sizes, two for each axis.");
  } else if (IsOneOf(name, {"arange"})) {
    if (TORCH_VERSION_MAJOR == 2 && TORCH_VERSION_MINOR < 13) RefuseZeroStep(schema, arguments);
  } else if (IsOneOf(name, {"linalg_eigvals", "linalg_eig"}) &&
             !arguments[0].toTensor().isfinite().all().item<bool>()) {
    throw Failure(code::kArgument, "the matrix holds a NaN or an infinity.");
  }
}

}  // namespace ltn
