#include "engine/model/operator_call.h"

#include <ATen/ScalarOps.h>

#include <algorithm>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "engine/devices/devices.h"
#include "engine/ir/graphs.h"
#include "engine/ir/unsafe_operators.h"
#include "engine/model/operator_guards.h"
#include "engine/wire/describe.h"
#include "engine/wire/pack.h"
#include "engine/wire/unpack.h"

namespace ltn {
namespace {

using c10::IValue;

bool TakesTensor(const c10::Argument& parameter) { return parameter.type()->kind() == c10::TypeKind::TensorType; }

// Normalisation operators update running_mean and running_var, although their schemas do not say so.
bool IsRunningStatistic(const c10::Argument& parameter) { return parameter.name().starts_with("running_"); }

// Names the enum that a parameter stands for. TorchScript's types show dtypes, layouts and memory formats as int.
const char* EnumerationOf(c10::TypePtr type) {
  if (type->kind() == c10::TypeKind::OptionalType) type = type->containedType(0);
  if (type->kind() == c10::TypeKind::ScalarTypeType) return "dtype";
  if (type->kind() == c10::TypeKind::LayoutType) return "layout";
  return type->kind() == c10::TypeKind::MemoryFormatType ? "memory_format" : "";
}

IValue DescribeOverload(const c10::OperatorHandle& handle) {
  const c10::FunctionSchema& schema = handle.schema();
  const auto describe = [](const std::vector<c10::Argument>& arguments) {
    c10::impl::GenericList list(c10::AnyType::get());
    for (const c10::Argument& each : arguments) {
      list.push_back(Record({{"name", each.name()},
                             {"type", DescribeType(each.type())},
                             {"enumeration", EnumerationOf(each.real_type())},
                             {"repeats", int64_t{each.N().value_or(0)}},
                             {"keywordOnly", each.kwarg_only()},
                             {"hasDefault", each.default_value().has_value()}}));
    }
    return list;
  };
  return Record({{"handle", HandleTo(std::make_shared<HeldOperator>(handle))},
                 {"schema", c10::toString(schema)},
                 {"parameters", describe(schema.arguments())},
                 {"returns", describe(schema.returns())}});
}

}  // namespace

HeldOperator::HeldOperator(c10::OperatorHandle handle) : handle_(handle) {
  for (const c10::Argument& each : handle.schema().arguments()) {
    parameters_.push_back(TakesTensor(each) ? each.cloneWithType(c10::AnyType::get()) : each);
  }
}

Packet HeldOperator::Call(const Packet& arguments, c10::Device device) const {
  const c10::InferenceMode inference;
  Lane lane(TransferStream(device));
  return lane.Run(code::kExecution, [&] {
    const c10::FunctionSchema& schema = handle_.schema();
    const std::vector<TensorUse> uses(parameters_.size(), {.written = false});
    std::vector<IValue> stack = UnpackArguments(arguments, parameters_, lane, uses);
    for (size_t index = 0; index < stack.size(); ++index) {
      const c10::Argument& parameter = schema.arguments()[index];
      IValue& value = stack[index];
      if (TakesTensor(parameter) && !value.isTensor()) value = at::native::wrapped_scalar_tensor(value.toScalar());
      if (IsRunningStatistic(parameter) && value.isTensor()) value = value.toTensor().clone();
    }
    RefuseFatalArguments(schema, stack);
    handle_.callBoxed(stack);
    // `empty` and its variants return uninitialised memory, which must not reach JavaScript.
    if (schema.name().find("empty") != std::string::npos) stack[0].toTensor().zero_();
    IValue result = stack.size() == 1 ? std::move(stack[0]) : IValue(c10::ivalue::Tuple::create(std::move(stack)));
    return Pack(std::move(result), lane, {.keep_on_device = true});
  });
}

Packet DescribeOverloads(const std::string& name) {
  const std::string qualified = "aten::" + name;
  c10::impl::GenericList overloads(c10::AnyType::get());
  for (const auto& each : torch::jit::getAllOperatorsFor(c10::Symbol::fromQualString(qualified))) {
    const auto handle = c10::Dispatcher::singleton().findSchema(each->schema().operator_name());
    if (!handle || handle->schema().is_mutable() || TouchesFilesOrProcess(qualified)) continue;
    overloads.push_back(DescribeOverload(*handle));
  }
  return PackOnHost(std::move(overloads));
}

std::vector<std::string> ListAtenOperators() {
  constexpr std::string_view kPrefix = "aten::";
  std::set<std::string> names;
  for (const c10::OperatorName& each : c10::Dispatcher::singleton().getAllOpNames()) {
    if (each.name.starts_with(kPrefix)) names.insert(each.name.substr(kPrefix.size()));
  }
  return {names.begin(), names.end()};
}

}  // namespace ltn
