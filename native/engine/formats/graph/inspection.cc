#include "engine/formats/graph/inspection.h"

#include <set>
#include <string>
#include <unordered_set>
#include <vector>

#include "engine/base/dtypes.h"
#include "engine/ir/effects.h"
#include "engine/wire/describe.h"

namespace ltn {
namespace {

using c10::IValue;

IValue Outline(Value* value) {
  Node* node = value->node();
  // Another use of the container might add or remove items.
  if (value->uses().size() != 1) return {};
  if (node->kind() == prim::TupleConstruct || node->kind() == prim::ListConstruct) {
    c10::impl::GenericList items(c10::AnyType::get());
    for (Value* item : node->inputs()) items.push_back(Outline(item));
    return items;
  }
  if (node->kind() != prim::DictConstruct) return {};
  auto record = Record();
  for (size_t index = 0; index < node->inputs().size(); index += 2) {
    const auto key = torch::jit::toIValue(node->input(index));
    if (!key || !key->isString()) return {};
    record.insert(*key, Outline(node->input(index + 1)));
  }
  return record;
}

}  // namespace

Weights CountWeights(const torch::jit::Module& module) {
  Weights weights;
  std::unordered_set<const void*> seen;
  const auto count = [&](const at::Tensor& tensor, bool parameter) {
    if (!tensor.defined() || !seen.insert(tensor.unsafeGetTensorImpl()).second) return;
    weights.bytes += tensor.numel() * tensor.itemsize();
    if (parameter) weights.parameters += tensor.numel();
  };
  ForEachModule(module._ivalue(), [&](const ObjectPtr& each) {
    for (size_t slot = 0; slot < each->slots().size(); ++slot) {
      if (each->getSlot(slot).isTensor()) count(each->getSlot(slot).toTensor(), each->type()->is_parameter(slot));
    }
  });
  const bool frozen = weights.parameters == 0;
  for (const GraphPtr& graph : AllGraphs(module)) {
    for (Node* node : AllNodes(*graph)) {
      if (node->kind() != prim::Constant) continue;
      if (const auto tensor = ConstantTensor(node->output())) count(*tensor, frozen && tensor->dim() > 0);
    }
  }
  return weights;
}

IValue ListOperators(const torch::jit::Module& module) {
  std::set<std::string> names;
  for (const GraphPtr& graph : AllGraphs(module)) {
    for (Node* node : AllNodes(*graph)) {
      if (!node->kind().is_prim()) names.insert(node->kind().toQualString());
    }
  }
  return std::vector(names.begin(), names.end());
}

IValue ListStrings(Graph& graph) {
  c10::List<std::string> strings;
  for (Node* node : AllNodes(graph)) {
    if (node->kind() != prim::Constant) continue;
    if (const auto text = torch::jit::toIValue(node->output()); text && text->isString())
      strings.push_back(text->toStringRef());
  }
  return strings;
}

IValue FindBakedTraining(Graph& graph) {
  for (Node* node : AllNodes(graph)) {
    const bool drops =
        Is(node, {"dropout", "dropout_", "feature_dropout", "feature_dropout_", "alpha_dropout", "native_dropout"}) &&
        IsConstant(node->input(2), true) && torch::jit::constant_as<double>(node->input(1)) != 0.0;
    const bool tracks = Is(node, {"batch_norm", "_native_batch_norm_legit_functional"}) &&
                        IsConstant(InputNamed(node, "training"), true) && !IsNone(InputNamed(node, "running_mean"));
    if (drops || tracks) return node->kind().toUnqualString();
  }
  return {};
}

IValue DescribeExample(const IValue& example) {
  if (example.isTensor()) {
    const at::Tensor& tensor = example.toTensor();
    const size_t code = DTypeCode(tensor.scalar_type());
    std::string layout(kDTypes[code < kDTypes.size() ? code : 0].name);
    for (const int64_t size : tensor.sizes()) layout += " " + std::to_string(size);
    return layout;
  }
  if (example.isGenericDict()) {
    c10::impl::GenericDict described(example.toGenericDict().keyType(), c10::AnyType::get());
    for (const auto& entry : example.toGenericDict()) {
      if (!entry.key().isTensor()) described.insert(entry.key(), DescribeExample(entry.value()));
    }
    return described;
  }
  if (!example.isList() && !example.isTuple()) return {};
  c10::impl::GenericList items(c10::AnyType::get());
  for (const IValue& item : example.isList() ? example.toListRef() : example.toTupleRef().elements().asArrayRef()) {
    items.push_back(DescribeExample(item));
  }
  return items;
}

IValue OutlineResult(Graph& graph) { return Outline(graph.outputs()[0]); }

std::vector<int64_t> FindDTypeParameters(Graph& graph) {
  std::set<const Value*> dtypes;
  for (size_t before = -1; std::exchange(before, dtypes.size()) != dtypes.size();) {
    for (Node* node : AllNodes(graph)) {
      const auto flow_back = [&](Value* from, Value* to) {
        if (dtypes.contains(to)) dtypes.insert(from);
      };
      const c10::FunctionSchema* schema = node->maybeSchema();
      for (size_t index = 0; schema && index < std::min(schema->arguments().size(), node->inputs().size()); ++index) {
        if (schema->arguments()[index].name().ends_with("dtype")) dtypes.insert(node->input(index));
      }
      if (node->kind() == prim::dtype) dtypes.insert(node->output());
      if (IsTypeRefinement(node)) flow_back(node->input(0), node->output());
      if (!node->blocks().empty()) ForEachPassedValue(node, flow_back);
      if (!Is(node, {"eq", "ne"})) continue;
      flow_back(node->input(0), node->input(1));
      flow_back(node->input(1), node->input(0));
    }
  }
  std::vector<int64_t> positions;
  for (const Value* parameter : graph.inputs().slice(1)) {
    if (dtypes.contains(parameter)) positions.push_back(parameter->offset() - 1);
  }
  return positions;
}

}  // namespace ltn
