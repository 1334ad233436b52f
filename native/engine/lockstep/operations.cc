#include "engine/lockstep/operations.h"

#include <torch/csrc/jit/runtime/interpreter.h>

#include <memory>
#include <string>
#include <utility>

#include "engine/devices/devices.h"
#include "engine/ir/effects.h"
#include "engine/kernels/operators/table.h"

namespace ltn {
namespace {

using torch::jit::Operation;
using torch::jit::Stack;

// Many prim:: nodes are interpreter instructions rather than operators. Such a node runs as a graph of one node.
Operation ByInterpreter(Node* node, c10::Device device) {
  const auto graph = std::make_shared<Graph>();
  for (const Value* input : node->inputs()) graph->addInput()->setType(input->type());
  size_t next = 0;
  Node* copy = graph->appendNode(graph->createClone(node, [&](Value*) { return graph->inputs()[next++]; }));
  for (Value* output : copy->outputs()) graph->registerOutput(output);
  return [code = torch::jit::Code(graph, "node"), device](Stack& stack) {
    torch::jit::InterpreterState(code, ForkLauncher(device)).run(stack);
  };
}

// Direct implementations of the commonest prim:: nodes, which do less work than starting an interpreter would.
Operation ContainerOperation(const Node* node) {
  if (node->kind() == prim::ListConstruct) {
    return [element = node->output()->type()->containedType(0)](Stack& stack) {
      c10::impl::GenericList list(element);
      list.reserve(stack.size());
      for (c10::IValue& item : stack) list.push_back(std::move(item));
      stack.assign(1, std::move(list));
    };
  }
  if (node->kind() == prim::TupleConstruct) {
    return [type = node->output()->type()->expect<c10::TupleType>()](Stack& stack) {
      c10::ivalue::TupleElements items(stack);
      stack.assign(1, type->name() ? c10::ivalue::Tuple::createNamed(std::move(items), type)
                                   : c10::ivalue::Tuple::create(std::move(items)));
    };
  }
  if (node->kind() != prim::TupleUnpack && node->kind() != prim::ListUnpack) return nullptr;
  return [count = node->outputs().size()](Stack& stack) {
    const c10::IValue whole = torch::jit::pop(stack);
    const auto items = whole.isList() ? whole.toListRef() : whole.toTupleRef().elements().asArrayRef();
    TORCH_CHECK(items.size() == count, "Expected ", count, " elements in a list but found ", items.size());
    stack.assign(items.begin(), items.end());
  };
}

}  // namespace

bool IsNoGradBoundary(const Node* node) {
  if (node->kind() != prim::Enter && node->kind() != prim::Exit) return false;
  const auto type = node->input(0)->type()->cast<c10::ClassType>();
  const std::string name = type && type->name() ? type->name()->qualifiedName() : "";
  return name.starts_with("__torch__.torch.autograd.grad_mode.") && name.ends_with(".no_grad");
}

Operation OperationFor(Node* node, c10::Device device) {
  if (IsNoGradBoundary(node)) return [](Stack& stack) { stack.assign(1, c10::IValue()); };
  if (Operation container = ContainerOperation(node)) return container;
  if (IsOwnOperator(node))
    return [kernel = std::shared_ptr(OwnOperatorKernel(node))](Stack& stack) { kernel->Run(stack, stack.size()); };
  const torch::jit::Operator* found = node->maybeOperator();
  const bool is_plain_prim = Is(node, {"dtype", "device", "NumToTensor", "TupleIndex", "min", "max"});
  if (found == nullptr || IsOpaque(node) || Is(node, {"warn", "wait"}) || (node->kind().is_prim() && !is_plain_prim))
    return ByInterpreter(node, device);
  if (!found->schema().is_vararg()) return node->getOperation();
  return [run = node->getOperation()](Stack& stack) mutable {
    stack.emplace_back(static_cast<int64_t>(stack.size()));
    run(stack);
  };
}

}  // namespace ltn
