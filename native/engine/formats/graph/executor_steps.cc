#include "engine/formats/graph/executor_steps.h"

#include <torch/csrc/jit/passes/canonicalize_graph_fuser_ops.h>
#include <torch/csrc/jit/passes/common_subexpression_elimination.h>
#include <torch/csrc/jit/passes/dead_code_elimination.h>
#include <torch/csrc/jit/passes/lower_tuples.h>
#include <torch/csrc/jit/passes/peephole.h>
#include <torch/csrc/jit/passes/remove_expands.h>
#include <torch/csrc/jit/python/update_graph_executor_opt.h>

#include <vector>

namespace ltn {
namespace {

Value* InsertCall(Graph& graph, torch::jit::Function& hook, const std::vector<Value*>& inputs) {
  return torch::jit::insertGraph(graph, *torch::jit::toGraphFunction(hook).graph(), inputs).at(0);
}

// A hook that returns None leaves the arguments or the result unchanged.
Value* UnlessNone(Graph& graph, Value* returned, Value* otherwise) {
  if (IsNone(returned)) return otherwise;
  const auto optional = returned->type()->cast<c10::OptionalType>();
  if (!optional) return returned;
  Value* is_none = graph.insert(aten::__is__, {returned, graph.insertConstant(c10::IValue())});
  Node* choice = graph.insertNode(graph.create(prim::If, {is_none}));
  choice->addBlock()->registerOutput(otherwise);
  const torch::jit::WithInsertPoint in_other_arm(choice->addBlock());
  choice->blocks()[1]->registerOutput(graph.insertUncheckedCast(returned, optional->getElementType()));
  return choice->output()->setType(*c10::unifyTypes(otherwise->type(), optional->getElementType(), true));
}

}  // namespace

c10::FunctionSchema AddHooks(Graph& graph, const c10::ClassType& module, const c10::FunctionSchema& schema) {
  if (module.getForwardPreHooks().empty() && module.getForwardHooks().empty()) return schema;
  Value* self = graph.inputs()[0];
  const std::vector<Value*> parameters = graph.inputs().slice(1).vec();
  std::vector<torch::jit::use_list> uses;
  for (Value* parameter : parameters) uses.push_back(parameter->uses());

  const torch::jit::WithInsertPoint at_start(*graph.nodes().begin());
  Value* arguments = graph.insertNode(graph.createTuple(parameters))->output();
  for (torch::jit::Function* hook : module.getForwardPreHooks()) {
    Value* returned = UnlessNone(graph, InsertCall(graph, *hook, {self, arguments}), arguments);
    // As in Python, a returned value that is not a tuple becomes the only argument.
    const bool is_tuple = returned->type()->kind() == c10::TypeKind::TupleType;
    arguments = is_tuple ? returned : graph.insertNode(graph.createTuple({returned}))->output();
  }
  const auto changed = torch::jit::createTupleUnpack(arguments);
  TORCH_CHECK(changed.size() == parameters.size(), "A hook gives forward ", changed.size(), " arguments.");
  for (size_t index = 0; index < parameters.size(); ++index) {
    TORCH_CHECK(changed[index]->type()->isSubtypeOf(*parameters[index]->type()), "A hook gives forward a ",
                changed[index]->type()->repr_str(), " for a ", parameters[index]->type()->repr_str(), ".");
    for (const torch::jit::Use& use : uses[index]) use.user->replaceInput(use.offset, changed[index]);
  }

  const torch::jit::WithInsertPoint at_end(graph.block());
  Value* result = graph.outputs()[0];
  c10::TypePtr type = schema.returns().at(0).type();
  for (torch::jit::Function* hook : module.getForwardHooks()) {
    result = UnlessNone(graph, InsertCall(graph, *hook, {self, arguments, result}), result);
    if (result != graph.outputs()[0]) type = c10::unshapedType(result->type());
  }
  graph.return_node()->replaceInput(0, result);
  return schema.cloneWithReturns({c10::Argument("", type)});
}

void SplitAddmm(const GraphPtr& method) {
  ForEachGraph(method, [](const GraphPtr& each) {
    Graph& graph = *each;
    for (Node* node : NodesOf(graph, {"addmm"})) {
      const auto is_one = [&](size_t index) {
        const auto factor = torch::jit::toIValue(node->input(index));
        return factor && (factor->isInt() || factor->isDouble()) && factor->toScalar().toDouble() == 1;
      };
      if (node->inputs().size() != 5 || !is_one(3) || !is_one(4)) continue;
      const torch::jit::WithInsertPoint here(node);
      Value* product = graph.insert(aten::mm, {node->input(1), node->input(2)});
      Value* sum = graph.insert(aten::add, {node->input(0), product});
      for (Value* step : {product, sum}) step->node()->copyMetadata(node);
      node->output()->replaceAllUsesWith(sum);
      node->destroy();
    }
  });
}

void RunExecutorSteps(GraphPtr graph) {
  // LibTorch optimises the functions that it inlines only while this flag is on, as it is in Python.
  const torch::jit::GraphOptimizerEnabledGuard as_in_python(true);
  torch::jit::preoptimizeGraph(graph);
  torch::jit::RemoveExpands(graph);
  torch::jit::CanonicalizeOps(graph);
  // Merging equal expressions changes an answer only where the code compares identity. Attention does: it picks its
  // kernel by `key is query`.
  if (AnyNode(*graph, ComparesIdentity)) torch::jit::EliminateCommonSubexpression(graph);
  torch::jit::PeepholeOptimize(graph);
  torch::jit::LowerSimpleTuples(graph);
  torch::jit::EliminateDeadCode(graph);
  for (Node* node : AllNodes(*graph)) {
    if (node->hasAttribute(attr::Subgraph)) RunExecutorSteps(node->g(attr::Subgraph));
  }
}

}  // namespace ltn
