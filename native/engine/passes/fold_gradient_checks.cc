#include <algorithm>
#include <vector>

#include "engine/passes/passes.h"

namespace ltn {
namespace {

// Empty if unknown. A parameter and its views report requires_grad even in inference mode.
std::optional<bool> RequiresGradient(const Aliases& aliases, const Writes& writes, Value* tensor) {
  const Regions& regions = aliases.Of(tensor);
  if (std::none_of(regions.begin(), regions.end(), [](const Region* region) { return region->location; })) return false;
  const Locations read = tensor->node()->kind() == prim::GetAttr ? aliases.AccessedBy(tensor->node()) : Locations();
  if (read.size() != 1 || writes.Includes(*read.begin())) return std::nullopt;
  return read.begin()->module->getAttr(read.begin()->attribute).toTensor().requires_grad();
}

}  // namespace

int FoldGradientChecks(Graph& graph, const PassContext& context) {
  std::vector<Node*> checks = AllNodes(graph);
  std::erase_if(checks, [](const Node* node) { return node->kind() != prim::requires_grad; });
  // Even in inference mode, a method can create tensors that require a gradient.
  const auto asks = [](const Node* node) {
    const Value* wanted = InputNamed(node, "requires_grad");
    return (wanted != nullptr && !IsConstant(wanted, false)) || Is(node, {"CallMethod", "fork"});
  };
  if (checks.empty() || AnyNode(graph, asks)) return 0;
  const Aliases aliases(context.tree, {graph.shared_from_this()});
  return std::count_if(checks.begin(), checks.end(), [&](Node* check) {
    const auto answer = RequiresGradient(aliases, context.writes, check->input());
    const torch::jit::WithInsertPoint here(check);
    if (answer) check->output()->replaceAllUsesWith(graph.insertConstant(*answer));
    return answer.has_value();
  });
}

}  // namespace ltn
