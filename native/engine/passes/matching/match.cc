#include "engine/passes/matching/match.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

namespace ltn {

Node* Match::Take(Value* value, std::initializer_list<std::string_view> names, size_t inputs) {
  Node* node = value->node();
  const bool fits = node->kind().is_aten() && Is(node, names) && node->inputs().size() == inputs && IsTensor(value) &&
                    InputNamed(node, "out") == nullptr;
  return fits ? nodes_.emplace_back(node) : nullptr;
}

bool Match::CanFuse() {
  if (!std::ranges::all_of(nodes_, [&](const Node* node) { return node->owningBlock() == nodes_[0]->owningBlock(); }))
    return false;
  std::ranges::sort(nodes_, [](const Node* a, const Node* b) { return a != b && a->isBefore(b); });
  nodes_.erase(std::unique(nodes_.begin(), nodes_.end()), nodes_.end());
  return nodes_.size() == 1 || HasNoWritesBetween(nodes_.front(), nodes_.back());
}

bool Match::ReplaceBy(const char* name, std::vector<Value*> inputs, std::unique_ptr<FusedKernel> kernel) {
  if (!CanFuse()) return false;
  kernel->SetFallback(StepsAsGraph(nodes_, inputs));
  Value* result = nodes_.back()->output();
  result->replaceAllUsesWith(InsertKernel(name, nodes_, std::move(inputs), std::move(kernel))->output());
  return true;
}

}  // namespace ltn
