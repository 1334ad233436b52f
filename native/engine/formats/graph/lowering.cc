#include "engine/formats/graph/lowering.h"

#include <torch/csrc/jit/passes/inliner.h>
#include <torch/csrc/jit/passes/lower_tuples.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "engine/base/failure.h"
#include "engine/formats/graph/executor_steps.h"
#include "engine/formats/graph/precision.h"
#include "engine/ir/hidden_calls.h"
#include "engine/passes/passes.h"
#include "engine/wire/describe.h"

namespace ltn {
namespace {

bool AccessesMode(Node* node, c10::Symbol kind) {
  return node->kind() == kind && IsModule(node->input(0)) && node->s(attr::name) == "training";
}

bool CallsInterface(Node* node) {
  return node->kind() == prim::CallMethod && node->input(0)->type()->kind() == c10::TypeKind::InterfaceType;
}

bool IsTupleOfOne(const Value* value) {
  return value->type()->kind() == c10::TypeKind::TupleType && value->type()->containedTypeSize() == 1;
}

// Makes a submodule's graph take the root module as its first input, so that all graphs reach an attribute by one path.
void StartFromRoot(Graph& graph, const ObjectPtr& root, const std::vector<std::string>& steps) {
  if (steps.empty()) return;
  const torch::jit::WithInsertPoint at_start(*graph.nodes().begin());
  Value* module = graph.insertInput(0, "root")->setType(root->type());
  ObjectPtr object = root;
  for (const std::string& step : steps) {
    object = object->getAttr(step).toObject();
    module = graph.insertGetAttr(module, step)->setType(object->type());
  }
  graph.inputs()[1]->replaceAllUsesWith(module);
  graph.eraseInput(1);
}

}  // namespace

Lowering::Lowering(const ModuleTree& tree, bool is_script) : tree_(tree), is_script_(is_script) {
  for (const torch::jit::Function* function : tree.root()->compilation_unit()->get_functions()) {
    // A quantised layer sets `training` in __setstate__, but that method runs only while the file is read.
    if (!function->isGraphFunction() || function->name() == "__setstate__") continue;
    ForEachGraph(torch::jit::toGraphFunction(*function).graph(), [&](const GraphPtr& graph) {
      switches_mode_ |= AnyNode(*graph, [](Node* node) { return AccessesMode(node, prim::SetAttr); });
      has_interfaces_ |= AnyNode(*graph, CallsInterface);
    });
  }
}

LoweredMethod Lowering::Setter(const std::vector<std::string>& steps, const c10::ClassTypePtr& module,
                               const std::string& name) const {
  if (name == "training" && !switches_mode_) {
    throw Failure(code::kArgument, "\"training\" cannot be set: a loaded model is always in evaluation mode.");
  }
  const c10::TypePtr type = c10::unshapedType(module->getAttribute(name));
  const auto graph = std::make_shared<Graph>();
  Value* owner = graph->addInput("self")->setType(module);
  graph->insertNode(graph->createSetAttr(owner, name, graph->addInput("value")->setType(type)));
  graph->registerOutput(graph->insertConstant(c10::IValue()));
  StartFromRoot(*graph, tree_.root(), steps);
  c10::FunctionSchema schema("setAttribute", "", {c10::Argument("value", type)},
                             {c10::Argument("", c10::NoneType::get())});
  return {std::move(schema), graph, {}, /*is_setter=*/true};
}

LoweredMethod Lowering::Lower(const MethodAddress& address, bool widened) const {
  const GraphPtr graph = torch::jit::toGraphFunction(*address.function).graph()->copy();
  c10::FunctionSchema schema = WithoutSelf(address.function->getSchema());
  if (!is_script_) {
    FoldScalars(*graph);
    return {std::move(schema), graph, {}};
  }
  std::vector<int64_t> widenable;
  try {
    if (address.with_hooks) schema = AddHooks(*graph, graph->inputs()[0]->type()->expectRef<c10::ClassType>(), schema);
    // This must precede the executor's steps, which simplify the graph on the assumption that the tuple has one item.
    if (std::any_of(graph->inputs().begin(), graph->inputs().end(), IsTupleOfOne)) {
      const GraphPtr inlined = widened ? graph : graph->copy();
      torch::jit::Inline(*inlined);
      DropTrainingBranches(*inlined);
      widenable = FindWidenableParameters(*inlined);
    }
    std::vector<c10::Argument> parameters = schema.arguments();
    for (const int64_t position : widened ? widenable : std::vector<int64_t>()) {
      parameters[position] = c10::Argument(parameters[position].name(), WidenParameter(*graph, position));
    }
    schema = schema.cloneWithArguments(parameters);
    RunExecutorSteps(graph);
  } catch (...) {
    const std::string reason = CurrentFailure(code::kExecution).what();
    throw Failure(code::kExecution, "TorchScript cannot run " + schema.name() + ", in Python either: " + reason);
  }
  StartFromRoot(*graph, tree_.root(), address.steps);
  DropTrainingBranches(*graph);
  return {std::move(schema), graph, std::move(widenable)};
}

GraphPtr Lowering::ForAnalysis(Graph& lowered) const {
  const GraphPtr graph = lowered.copy();
  ExposeCalls(tree_, graph, [&](const GraphPtr& each) {
    torch::jit::Inline(*each);
    DropTrainingBranches(*each);
  });
  return graph;
}

void Lowering::PrepareUninlinedMethods(const LoadOptions& options) const {
  for (torch::jit::Function* function : tree_.root()->compilation_unit()->get_functions()) {
    auto* compiled = torch::jit::tryToGraphFunction(*function);
    if (compiled == nullptr || compiled->graph()->inputs().empty()) continue;
    const GraphPtr graph = compiled->graph();
    const auto owner = graph->inputs()[0]->type()->cast<c10::ClassType>();
    if (!owner || owner->findMethod(function->name()) != function || (owner->is_module() && !has_interfaces_)) continue;
    try {
      RunExecutorSteps(graph);
    } catch (const std::exception&) {
      // Python fails only when this method is called, which may never happen. If it is opened, Lower reports the error.
      continue;
    }
    if (options.dtype) ReconcileDtypes(graph, *options.dtype, tree_.root());
    if (!options.optimize) SplitAddmm(graph);
    // Inlining the method elsewhere cached a copy of the old graph, and the executor would run that copy.
    compiled->clear_optimized_graphs();
  }
}

void Lowering::DropTrainingBranches(Graph& graph) const {
  for (Node* node : AllNodes(graph)) {
    if (switches_mode_ || !AccessesMode(node, prim::GetAttr)) continue;
    const torch::jit::WithInsertPoint here(node);
    node->output()->replaceAllUsesWith(graph.insertConstant(false));
  }
  FoldScalars(graph);
}

}  // namespace ltn
