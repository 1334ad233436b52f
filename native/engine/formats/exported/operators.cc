#include "engine/formats/exported/operators.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/jit/runtime/custom_operator.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "engine/formats/exported/refusals.h"
#include "engine/ir/unsafe_operators.h"
#include "engine/kernels/quantization.h"

namespace ltn {
namespace {

const torch::jit::Operator* FindOverload(const std::string& name, const std::string& overload) {
  if (const torch::jit::Operator* own = FindQuantizationOperator(name, overload)) return own;
  // Some of the interpreter's own operators take addresses or open files. A real export uses only the dispatcher's.
  const bool is_known = c10::Dispatcher::singleton().findSchema({name, overload}) || name.starts_with("torchvision::");
  if (!is_known) return nullptr;
  for (const auto& each : torch::jit::getAllOperatorsFor(c10::Symbol::fromQualString(name))) {
    if (each->schema().overload_name() == overload) return each.get();
  }
  return nullptr;
}

// Maps an operator to its equivalent in TorchScript, which the analyses and passes recognise. The equivalents of the
// `_unsafe` operators also check their arguments.
std::string UsualTarget(const std::string& target) {
  static const auto* usual = new std::map<std::string, std::string>{
      {"sym_size.int", "size.int"},
      {"sym_stride.int", "stride.int"},
      {"_unsafe_view.default", "view.default"},
      {"_reshape_alias.default", "as_strided.default"},
      {"_unsafe_index.Tensor", "index.Tensor"},
      {"_unsafe_index_put.default", "index_put.default"},
  };
  const auto found = target.starts_with("aten.") ? usual->find(target.substr(5)) : usual->end();
  return found == usual->end() ? target : "aten." + found->second;
}

// The interpreter picks an overload by the types of a node's inputs, and drops a node that has no outputs. Where either
// would be wrong, this registers the overload again under a unique name.
c10::Symbol PinOverload(const c10::FunctionSchema& schema) {
  static auto* mutex = new std::mutex;
  static auto* pinned = new std::set<std::string>;
  std::string name = schema.name() + "_" + schema.overload_name();
  name = "pinned::" + name.replace(name.find("::"), 2, "_");
  const std::lock_guard lock(*mutex);
  if (pinned->insert(name).second) {
    const bool only_has_effects = schema.returns().empty() && !schema.hasAnyAliasInfo();
    const auto run = [original = schema.operator_name()](torch::jit::Stack& stack) {
      c10::Dispatcher::singleton()
          .findSchemaOrThrow(original.name.c_str(), original.overload_name.c_str())
          .callBoxed(stack);
    };
    torch::jit::registerOperator(
        {name, "", schema.arguments(), schema.returns(), torch::jit::Operation(run),
         only_has_effects ? c10::AliasAnalysisKind::CONSERVATIVE : c10::AliasAnalysisKind::FROM_SCHEMA});
  }
  return c10::Symbol::fromQualString(name);
}

// `add.Tensor(x, 1)` is `add.Scalar(x, 1)`.
void PreferScalarOverload(OperatorCall& call) {
  const c10::FunctionSchema& schema = *call.schema;
  const Value* other = call.operands.size() > 1 && call.operands[1] ? call.operands[1]->value : nullptr;
  if (other == nullptr || !IsNumber(other) || schema.arguments()[1].type()->kind() != c10::TypeKind::TensorType) return;
  const auto* scalar = FindOverload(schema.name(), schema.overload_name() == "Tensor_mode" ? "Scalar_mode" : "Scalar");
  const auto name_of = &c10::Argument::name;
  if (scalar && std::ranges::equal(scalar->schema().arguments(), schema.arguments(), {}, name_of, name_of)) {
    call.schema = &scalar->schema();
  }
}

std::vector<Value*> FitOperands(Emitter& emitter, const OperatorCall& call, c10::Device device, Json where) {
  const c10::FunctionSchema& schema = *call.schema;
  std::vector<Value*> inputs;
  for (size_t index = 0; index < call.operands.size(); ++index) {
    const c10::Argument& parameter = schema.arguments()[index];
    std::optional<Operand> operand = call.operands[index];
    if (!operand && parameter.default_value()) operand = {emitter.Constant(*parameter.default_value()), {}};
    Value* input = operand ? emitter.Fit(*operand, parameter.type(), parameter.N()) : nullptr;
    if (input == nullptr) {
      where.Fail(
          c10::str(schema.operator_name(), " needs a ", parameter.type()->repr_str(), " for ", parameter.name()));
    }
    // An operator with no tensor input and no device would create its result on the CPU, so give it the model's device.
    const bool places = parameter.name() == "device" && IsNone(input) && std::ranges::none_of(inputs, IsTensor) &&
                        c10::DeviceObjType::get()->isSubtypeOf(*parameter.type());
    inputs.push_back(places ? emitter.Constant(device) : input);
  }
  return inputs;
}

// The kernels behind `torch.fft` leave it to their callers to check the axes, and read out of bounds otherwise.
void CheckTransformAxes(Emitter& emitter, const OperatorCall& call, Value* input, Json where) {
  std::set<int64_t> axes;
  for (const Value* item : call.operands[1]->items) axes.insert(torch::jit::constant_as<int64_t>(item).value_or(-1));
  if (axes.empty() || axes.size() != call.operands[1]->items.size() || *axes.begin() < 0) {
    where.Fail(call.schema->name() + " needs distinct axes of 0 or more");
  }
  emitter.RaiseUnless(emitter.Call(aten::gt, {emitter.Call(aten::dim, {input}), *axes.rbegin()}),
                      "A Fourier transform names an axis that its input lacks.");
}

}  // namespace

const c10::FunctionSchema& FindOperator(const std::string& target) {
  constexpr std::string_view kPrefix = "torch.ops.";
  if (!target.starts_with(kPrefix)) throw MissingOperator(target);
  const std::string dotted = UsualTarget(target.substr(kPrefix.size()));
  const size_t first = dotted.find('.'), last = dotted.rfind('.');
  if (first == last) throw MissingOperator(target);
  const std::string name = dotted.substr(0, first) + "::" + dotted.substr(first + 1, last - first - 1);
  const std::string overload = dotted.ends_with(".default") ? "" : dotted.substr(last + 1);
  const torch::jit::Operator* found = FindOverload(name, overload);
  if (found == nullptr || found->schema().is_vararg() || found->schema().is_varret()) {
    throw MissingOperator(overload.empty() ? name : name + "." + overload);
  }
  if (TouchesFilesOrProcess(name)) throw Unsupported("it calls " + name + ", which reaches outside its tensors.");
  return found->schema();
}

std::vector<Value*> EmitOperator(Emitter& emitter, OperatorCall call, c10::Device device, Json where) {
  PreferScalarOverload(call);
  const c10::FunctionSchema& schema = *call.schema;
  const std::vector<Value*> inputs = FitOperands(emitter, call, device, where);
  // The exporter adds `detach_` after each `torch.tensor`. It would count as a write, and prevent constant folding.
  if (schema.name() == "aten::detach_") return inputs;
  if (schema.name().starts_with("aten::_fft_")) CheckTransformAxes(emitter, call, inputs[0], where);
  // The symbol is made from a string because LibTorch 2.11 has no aten::numel constant.
  if (schema.name() == "aten::sym_numel") return {emitter.Call(c10::Symbol::aten("numel"), {inputs[0]})};

  Graph& graph = emitter.graph();
  Node* node = graph.create(c10::Symbol::fromQualString(schema.name()), inputs, schema.returns().size());
  const c10::FunctionSchema* chosen = node->maybeSchema();
  if (chosen == nullptr || chosen->overload_name() != schema.overload_name() ||
      (schema.returns().empty() && !schema.is_mutable())) {
    node->destroy();
    node = graph.create(PinOverload(schema), inputs, schema.returns().size());
  }
  for (Value* output : node->outputs()) output->setType(schema.returns()[output->offset()].type());
  return emitter.Insert(node)->outputs().vec();
}

}  // namespace ltn
