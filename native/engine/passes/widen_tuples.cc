#include <vector>

#include "engine/passes/passes.h"

namespace ltn {
namespace {

// The node that builds the list [t] from a parameter (t,), if that is the parameter's only use.
Node* SoleListOf(Value* parameter) {
  const auto tuple = parameter->type()->cast<c10::TupleType>();
  if (!tuple || tuple->schema() || tuple->elements().size() != 1) return nullptr;
  Node* unpack = SoleUser(parameter);
  if (unpack == nullptr || !Is(unpack, {"TupleUnpack", "TupleIndex"})) return nullptr;
  Node* list = SoleUser(unpack->output());
  if (list == nullptr || list->kind() != prim::ListConstruct || list->inputs().size() != 1) return nullptr;
  // Inside a loop, each iteration would need a new list.
  const bool runs_once = list->owningBlock() == parameter->owningGraph()->block();
  return runs_once && *list->output()->type()->containedType(0) == *tuple->elements()[0] ? list : nullptr;
}

}  // namespace

std::vector<int64_t> FindWidenableParameters(Graph& graph) {
  std::vector<int64_t> positions;
  for (size_t index = 1; index < graph.inputs().size(); ++index) {
    if (SoleListOf(graph.inputs()[index]) != nullptr) positions.push_back(static_cast<int64_t>(index) - 1);
  }
  return positions;
}

c10::TypePtr WidenParameter(Graph& graph, int64_t position) {
  Value* parameter = graph.inputs()[position + 1];
  Node* list = SoleListOf(parameter);
  Node* unpack = SoleUser(parameter);
  parameter->setType(list->output()->type());
  list->output()->replaceAllUsesWith(parameter);
  list->destroy();
  unpack->destroy();
  return parameter->type();
}

}  // namespace ltn
