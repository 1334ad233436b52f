#include "engine/formats/exported/translator.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "engine/formats/exported/autocast.h"
#include "engine/formats/exported/refusals.h"
#include "engine/kernels/numbers.h"

namespace ltn {

Json Translator::Step::At(size_t index) const {
  if (index >= inputs.size()) node.Fail(node["target"].Text() + " has too few arguments");
  return inputs[index]["arg"];
}

std::vector<Value*> Translator::Step::ValuesFrom(size_t index) const {
  std::vector<Value*> values;
  for (; index < inputs.size(); ++index) std::ranges::copy(scope.ReadAll(At(index)), std::back_inserter(values));
  return values;
}

std::vector<Value*> Translator::Inline(Json graph, const std::vector<Value*>& inputs) {
  RequireWithin(depth_++, kMaxNesting, "levels of subgraphs");
  Scope scope = NewScope(graph);
  scope.Bind(graph["inputs"].Items(), inputs);
  const std::vector<Json> nodes = graph["nodes"].Items();
  RequireWithin(nodes_ += nodes.size(), kMaxNodes, "nodes in a program");
  for (const Json node : nodes) {
    const auto metadata = node.Find("metadata");
    emitter_.SetSource(metadata ? metadata->Find("stack_trace") : std::nullopt);
    const torch::jit::WithCurrentScope in_module =
        emitter_.InModule(metadata ? metadata->Find("nn_module_stack") : std::nullopt);
    Translate({scope, node, node["inputs"].Items(), node["outputs"].Items()});
  }
  --depth_;
  return c10::fmap(graph["outputs"].Items(), [&](Json output) { return scope.ReadOne(output); });
}

void Translator::Translate(const Step& step) {
  constexpr std::string_view kHigherOrder = "torch.ops.higher_order.";
  const std::string target = step.node["target"].Text();
  if (target.starts_with(kHigherOrder)) return TranslateHigherOrder(step, target.substr(kHigherOrder.size()));
  target.starts_with("torch.ops.") ? TranslateOperator(step, target) : TranslateNumberFunction(step, target);
}

void Translator::TranslateNumberFunction(const Step& step, const std::string& target) {
  const size_t dot = target.rfind('.');
  const std::string module = target.substr(0, dot), name = target.substr(dot + 1);
  const auto function = FindNumberFunction(name);
  if ((module != "_operator" && module != "torch" && module != "math") || (!function && name != "sym_ite")) {
    throw MissingOperator(target);
  }
  const std::vector<Value*> operands = step.ValuesFrom(0);
  if (operands.size() != (function ? function->operands : 3) || !std::ranges::all_of(operands, IsNumber) ||
      step.outputs.size() != 1) {
    step.node.Fail(target + " is not given the numbers that it takes");
  }
  const c10::TypePtr type = DeclaredType(step.outputs[0]);
  const auto compute = [&](std::string_view what, Value* a, Value* b) {
    Value* result = emitter_.Number(what, a, b, type);
    if (!IsNumber(result)) step.node.Fail(target + " does not give a " + type->repr_str());
    return std::vector{result};
  };
  const auto choose = [&](bool first) { return compute("pos", operands[first ? 1 : 2], operands[0]); };
  step.scope.Bind(step.outputs, function ? compute(name, operands[0], operands.back())
                                         : Branch(step.node, emitter_.Truth(operands[0]), choose));
}

// Assertions become branches that raise, which every analysis knows and no pass removes.
bool Translator::TranslateCheck(const Step& step, const c10::OperatorName& name) {
  // This assertion is dropped, because the options of `load` may change the dtype and the device that it checks.
  if (name.name == "aten::_assert_tensor_metadata") return true;
  if (name.name == "aten::_assert_scalar" || name.name == "aten::_assert_async") {
    Value* holds = emitter_.Truth(step.scope.ReadOne(step.At(0)));
    if (holds == nullptr) step.node.Fail("an assertion has no condition");
    emitter_.RaiseUnless(holds, step.inputs.size() > 1 ? step.At(1)["as_string"].Text() : "An assertion failed.");
    return true;
  }
  return false;
}

OperatorCall Translator::ReadCall(const Step& step, const std::string& target) {
  OperatorCall call{&FindOperator(target), {}};
  const c10::FunctionSchema& schema = *call.schema;
  call.operands.resize(schema.arguments().size());
  for (size_t index = 0; index < step.inputs.size(); ++index) {
    const std::string name = step.inputs[index]["name"].Text();
    const auto position = name.empty() ? std::optional<int>(index) : schema.argumentIndexWithName(name);
    if (!position || static_cast<size_t>(*position) >= call.operands.size()) {
      throw MissingOperator(
          c10::str(schema.operator_name(), " with the argument ", name.empty() ? c10::str(index) : name));
    }
    call.operands[*position] = step.scope.Read(step.At(index));
  }
  return call;
}

std::vector<Value*> Translator::Emit(const Step& step, OperatorCall call) {
  const auto result = autocast_.empty() || step.outputs.empty() ? std::nullopt : step.scope.MetaOf(step.outputs[0]);
  if (result && autocast_.contains((*result)["device"]["type"].Text())) {
    CastAsAutocastDid(emitter_, step.scope, *result, call);
  }
  return EmitOperator(emitter_, std::move(call), device_, step.node);
}

void Translator::TranslateOperator(const Step& step, const std::string& target) {
  if (TranslateCheck(step, FindOperator(target).operator_name())) return;
  const std::vector<Value*> results = Emit(step, ReadCall(step, target));
  if (results.empty()) return;
  if (results.size() != step.outputs.size()) step.node.Fail(c10::str(target, " gives ", results.size(), " results"));
  for (size_t index = 0; index < results.size(); ++index) step.scope.BindResult(step.outputs[index], results[index]);
}

}  // namespace ltn
