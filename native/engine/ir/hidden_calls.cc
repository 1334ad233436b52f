#include "engine/ir/hidden_calls.h"

#include <algorithm>
#include <string>
#include <vector>

#include "engine/ir/aliases.h"

namespace ltn {
namespace {

// Calls that are still hidden after this many rounds stay opaque, and so count as writing all that they can reach.
constexpr int kMaxRounds = 8;

void ExposeFork(Node* fork) {
  Graph& graph = *fork->owningGraph();
  Value* result = torch::jit::insertGraph(graph, *fork->g(attr::Subgraph), fork->inputs()).at(0);
  // A placeholder operator. The analyses assume that an unknown operator's result may hold its input.
  Node* future = graph.insertNode(graph.create(c10::Symbol::prim("Future"), {result}));
  fork->output()->replaceAllUsesWith(future->output()->setType(fork->output()->type()));
}

// Inserts a chain of Ifs that inlines the method of whichever class the object has.
Value* InsertDispatch(Graph& graph, c10::ArrayRef<c10::ClassTypePtr> classes, const std::string& name,
                      std::vector<Value*> inputs, const c10::TypePtr& result) {
  if (classes.size() == 1) {
    Graph& method = *torch::jit::toGraphFunction(classes[0]->getMethod(name)).graph();
    inputs[0] = graph.insertUncheckedCast(inputs[0], classes[0]);
    // __exit__ also takes the exception.
    while (inputs.size() < method.inputs().size()) inputs.push_back(graph.insertConstant(c10::IValue()));
    return torch::jit::insertGraph(graph, method, inputs).at(0);
  }
  Value* is_first = graph.insertNode(graph.create(c10::Symbol::prim("HasClass"), {inputs[0]}))->output();
  Node* choice = graph.insertNode(graph.create(prim::If, {is_first->setType(c10::BoolType::get())}));
  for (const auto& some : {classes.slice(0, 1), classes.slice(1)}) {
    Block* arm = choice->addBlock();
    const torch::jit::WithInsertPoint inside(arm);
    arm->registerOutput(InsertDispatch(graph, some, name, inputs, result));
  }
  return choice->output()->setType(result);
}

// Returns false if the method is written in C++, or the object's class is unknown.
bool ExposeMethodCall(const Aliases& aliases, Node* call) {
  const std::string name = call->kind() == prim::CallMethod ? call->s(attr::name)
                           : call->kind() == prim::Enter    ? "__enter__"
                                                            : "__exit__";
  std::vector<c10::ClassTypePtr> classes;
  if (const auto declared = call->input(0)->type()->cast<c10::ClassType>()) {
    classes.push_back(declared);
  } else {
    for (const Region* region : aliases.Of(call->input(0))) {
      const auto type = region->type->cast<c10::ClassType>();
      if (!type || region->nested) return false;
      if (std::find(classes.begin(), classes.end(), type) == classes.end()) classes.push_back(type);
    }
  }
  const auto has_code = [&](auto& type) { return type->findMethod(name) && type->findMethod(name)->isGraphFunction(); };
  if (classes.empty() || !std::all_of(classes.begin(), classes.end(), has_code)) return false;
  Value* result = InsertDispatch(*call->owningGraph(), classes, name, call->inputs().vec(), call->output()->type());
  call->output()->replaceAllUsesWith(result);
  return true;
}

}  // namespace

void ExposeCalls(const ModuleTree& tree, const GraphPtr& graph, const std::function<void(const GraphPtr&)>& tidy) {
  const auto is_call = [](Node* node) { return Is(node, {"CallMethod", "Enter", "Exit"}); };
  for (int round = 0; round < kMaxRounds && AnyNode(*graph, IsOpaque); ++round) {
    const Aliases aliases(tree, {graph});
    std::vector<Node*> exposed;
    for (Node* node : AllNodes(*graph)) {
      const torch::jit::WithInsertPoint here(node);
      if (node->hasAttribute(attr::Subgraph)) ExposeFork(node);
      if (node->hasAttribute(attr::Subgraph) || (is_call(node) && ExposeMethodCall(aliases, node)))
        exposed.push_back(node);
    }
    if (exposed.empty()) return;
    for (Node* node : exposed) node->destroy();
    tidy(graph);
  }
}

}  // namespace ltn
