#include "engine/passes/matching/match.h"

#include <algorithm>
#include <memory>
#include <unordered_map>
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
  const auto steps = std::make_shared<Graph>();
  std::unordered_map<Value*, Value*> copies;
  for (Value* input : inputs) copies[input] = steps->addInput()->setType(input->type());
  const auto copy_of = [&](Value* value) {
    if (copies.contains(value)) return copies[value];
    if (value->node()->kind() == prim::Constant)
      return copies[value] = steps->insertNode(steps->createClone(value->node(), nullptr))->output();
    inputs.push_back(value);
    return copies[value] = steps->addInput()->setType(value->type());
  };
  for (Node* node : nodes_) {
    Node* copy = steps->insertNode(steps->createClone(node, copy_of));
    for (Value* output : node->outputs()) copies[output] = copy->output(output->offset());
  }
  Value* result = nodes_.back()->output();
  steps->registerOutput(copies[result]);
  kernel->SetFallback(steps);
  result->replaceAllUsesWith(InsertKernel(name, nodes_, std::move(inputs), std::move(kernel))->output());
  return true;
}

}  // namespace ltn
