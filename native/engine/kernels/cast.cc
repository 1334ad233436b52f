#include "engine/kernels/cast.h"

#include <ATen/Dispatch.h>

#include <limits>
#include <span>
#include <utility>
#include <vector>

namespace ltn {
namespace {

using c10::IValue;

bool IsFloating(const at::Tensor& tensor) { return tensor.defined() && tensor.is_floating_point(); }

// Tracing turns a Python number into a 0-d float64 tensor, which must not promote the other operands to float64.
bool IsNumber(const at::Tensor& tensor) { return tensor.dim() == 0 && tensor.scalar_type() == at::kDouble; }

std::vector<at::ScalarType> FloatingDtypes(std::span<const IValue> operands) {
  std::vector<at::ScalarType> dtypes;
  for (const IValue& operand : operands) {
    for (const IValue& item : operand.isList() ? operand.toListRef() : c10::ArrayRef<IValue>(operand)) {
      if (!item.isTensor() || !IsFloating(item.toTensor())) continue;
      dtypes.push_back(IsNumber(item.toTensor()) ? at::kFloat : item.toTensor().scalar_type());
    }
  }
  return dtypes;
}

std::optional<at::ScalarType> CommonDtype(CastRule rule, at::ScalarType model_dtype, std::span<const IValue> operands) {
  const std::vector<at::ScalarType> dtypes = FloatingDtypes(operands);
  if (dtypes.empty()) return std::nullopt;
  const auto count = [&](at::ScalarType dtype) { return static_cast<size_t>(std::ranges::count(dtypes, dtype)); };
  const at::ScalarType widest = count(at::kDouble) > 0 ? at::kDouble : at::kFloat;
  if (rule == CastRule::kToFloat32) return widest;
  if (count(dtypes[0]) == dtypes.size()) return std::nullopt;
  if (rule == CastRule::kToModel) return model_dtype;
  if (rule == CastRule::kToWidest) return widest;
  return FloatingDtypes(operands.first(1)).empty() ? std::nullopt : std::optional(dtypes[0]);
}

at::Tensor CastTensor(const at::Tensor& tensor, CastRule rule, at::ScalarType dtype) {
  if (!IsFloating(tensor) || tensor.scalar_type() == dtype) return tensor;
  if (IsNumber(tensor) && (rule == CastRule::kToFloat32 || rule == CastRule::kToWidest)) return tensor;
  if (rule != CastRule::kMaskToFirst) return tensor.to(dtype);
  if (tensor.is_cpu() && tensor.scalar_type() == at::kFloat && dtype != at::kDouble) return tensor;
  // Unclamped, float32's lowest number would become minus infinity, and softmax gives NaN for a row of only that.
  return at::where(tensor.isinf(), tensor, tensor.clamp(-MaxFinite(dtype), MaxFinite(dtype))).to(dtype);
}

}  // namespace

void RunCast(torch::jit::Stack& stack) {
  const int64_t count = torch::jit::pop(stack).toInt() - 2;
  const auto model_dtype = torch::jit::pop(stack).toScalarType();
  const auto rule = static_cast<CastRule>(torch::jit::pop(stack).toInt());
  const std::span<IValue> operands = std::span(stack).last(count);
  const auto dtype = CommonDtype(rule, model_dtype, operands);
  if (!dtype) return;
  for (IValue& operand : operands) {
    if (operand.isTensor()) operand = CastTensor(operand.toTensor(), rule, *dtype);
    if (!operand.isTensorList()) continue;
    c10::List<at::Tensor> items;
    for (const at::Tensor& item : operand.toTensorVector()) items.push_back(CastTensor(item, rule, *dtype));
    operand = std::move(items);
  }
}

double MaxFinite(at::ScalarType dtype) {
  return AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, dtype, "MaxFinite",
                                         [] { return static_cast<double>(std::numeric_limits<scalar_t>::max()); });
}

double MinNormal(at::ScalarType dtype) {
  return AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, dtype, "MinNormal",
                                         [] { return static_cast<double>(std::numeric_limits<scalar_t>::min()); });
}

}  // namespace ltn
