#include "engine/formats/exported/autocast.h"

#include <ATen/autocast_mode.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <algorithm>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "engine/formats/exported/tensor_meta.h"

namespace ltn {
namespace {

bool IsAutocastable(at::ScalarType dtype) {
  return dtype == at::kFloat || dtype == at::kHalf || dtype == at::kBFloat16;
}

bool HasAutocastRule(const c10::FunctionSchema& schema, const std::string& device) {
  const auto handle = c10::Dispatcher::singleton().findSchema(schema.operator_name());
  const c10::DispatchKey key = at::autocast::get_autocast_dispatch_key_from_device_type(c10::Device(device).type());
  return handle && handle->hasKernelForDispatchKey(key);
}

// On some devices these operators have no autocast rule, but they call matrix products that have one.
bool IsMadeOfProducts(const std::string& name) {
  const auto starts = {"einsum", "tensordot", "bilinear", "inner", "linalg_multi_dot", "lstm", "gru", "rnn_"};
  return std::ranges::any_of(starts, [&](const char* start) { return name.starts_with(c10::str("aten::", start)); });
}

}  // namespace

void CastAsAutocastDid(Emitter& emitter, const Scope& scope, Json result, OperatorCall& call) {
  const c10::FunctionSchema& schema = *call.schema;
  const at::ScalarType dtype = ReadDType(result["dtype"]);
  if (!IsAutocastable(dtype) || schema.hasAnyAliasInfo()) return;
  std::vector<Value**> others;
  bool has_result_dtype = false;
  for (std::optional<Operand>& operand : call.operands) {
    if (!operand) continue;
    for (Value*& value : operand->value != nullptr ? std::span(&operand->value, 1) : std::span(operand->items)) {
      const auto own = scope.DTypeOf(value);
      has_result_dtype |= own == dtype;
      if (own && own != dtype && IsAutocastable(*own)) others.push_back(&value);
    }
  }
  // If no input and no argument has the result's dtype, autocast must have cast inside this operator.
  const bool is_unexplained = !has_result_dtype && !schema.argumentIndexWithName("dtype");
  if (!is_unexplained && !IsMadeOfProducts(schema.name()) &&
      !HasAutocastRule(schema, result["device"]["type"].Text())) {
    return;
  }
  Value* wanted = emitter.Constant(dtype);
  for (Value** value : others) *value = emitter.Call(aten::to, {*value, wanted, false, false, c10::IValue()});
}

}  // namespace ltn
