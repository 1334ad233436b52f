// Common subexpression elimination. LibTorch's own pass trusts schemas about aliasing, and may keep a large tensor
// alive from its first use to its last.
#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "engine/passes/passes.h"

namespace ltn {
namespace {

// A constant that is a plain value counts by its contents, and any other operand by its identity.
using OperandKey = std::variant<const Value*, std::pair<c10::TypeKind, std::string>>;
using NodeKey = std::pair<c10::Symbol, std::vector<OperandKey>>;

OperandKey KeyOf(const Value* value) {
  const auto constant = value->node()->kind() == prim::Constant ? torch::jit::toIValue(value) : std::nullopt;
  const bool is_plain = constant && (constant->isInt() || constant->isBool() || constant->isNone() ||
                                     constant->isDevice() || constant->isIntList());
  return is_plain ? OperandKey(std::pair(value->type()->kind(), c10::str(*constant))) : value;
}

// Only results that take next to no memory of their own are shared: sizes, views, and ranges of positions.
bool IsCheapToKeep(const Node* node) {
  if (node->kind() == prim::ListConstruct) return *node->output()->type() == *c10::ListType::ofInts();
  if (!node->kind().is_aten() || node->outputs().size() != 1 || InputNamed(node, "out") != nullptr) return false;
  if (Is(node, {"unsqueeze", "arange"})) return true;
  return Is(node, {"add"}) && node->input(0)->node()->kind() == aten::arange && !IsTensor(node->input(1));
}

class Sharing {
 public:
  Sharing(Graph& graph, const ModuleTree& tree) : aliases_(tree, {graph.shared_from_this()}) {
    // Sharing would show in a value that is written, that outlives the call, or whose identity is compared.
    unshareable_ = aliases_.Escaping();
    unshareable_.merge(aliases_.Reachable(graph.outputs()));
    for (Node* node : AllNodes(graph)) {
      unshareable_.merge(aliases_.WrittenBy(node));
      if (ComparesIdentity(node)) unshareable_.merge(aliases_.Reachable(node->inputs()));
    }
  }

  int In(Block* block) {
    int changes = 0;
    std::map<NodeKey, Node*> first_of;
    for (Node* node : block->nodes()) {
      for (Block* inner : node->blocks()) changes += In(inner);
      // A setting of the thread, such as autocast, may differ between the two places.
      if (IsOpaque(node) || node->hasSideEffects()) first_of.clear();
      if (!IsCheapToKeep(node) || Overlap(aliases_.Reachable(node->inputs()), unshareable_) ||
          Overlap(aliases_.Reachable(node->outputs()), unshareable_))
        continue;
      const auto [first, is_new] = first_of.try_emplace({node->kind(), c10::fmap(node->inputs(), KeyOf)}, node);
      if (!is_new) node->replaceAllUsesWith(first->second), ++changes;
    }
    return changes;
  }

 private:
  const Aliases aliases_;
  Regions unshareable_;
};

}  // namespace

int ShareRepeatedValues(Graph& graph, const PassContext& context) {
  if (std::ranges::count_if(AllNodes(graph), IsCheapToKeep) < 2) return 0;
  return Sharing(graph, context.tree).In(graph.block());
}

}  // namespace ltn
