// A trace computes sizes with 0-d tensors, whose constants the loader moves to the device. `c // 2` then costs a kernel
// launch, a download and a wait. This pass moves the constants of a connected group of such operators back to the host,
// if no user outside the group can observe which device computed the values.
#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "engine/passes/passes.h"

namespace ltn {
namespace {

std::optional<at::Tensor> ConstantWithoutAxes(const Value* value) {
  const auto tensor = ConstantTensor(value);
  return tensor && tensor->dim() == 0 ? tensor : std::nullopt;
}

// Whether the operator accepts a 0-d CPU tensor together with a tensor on any device.
bool TakesHostNumbers(const Node* node) {
  return node->kind().is_aten() && Is(node, {"add", "sub", "rsub", "mul", "div", "floor_divide", "remainder", "eq",
                                             "ne", "lt", "le", "gt", "ge"});
}

bool IsSizeArithmetic(const Node* node) {
  return TakesHostNumbers(node) || (node->kind().is_aten() && node->outputs().size() == 1 &&
                                    Is(node, {"add_", "sub_", "mul_", "div_", "floor_divide_", "remainder_", "neg",
                                              "floor", "ceil", "round", "sqrt", "pow", "reciprocal", "detach", "to"}));
}

bool GivesNumber(const Node* node) {
  return Is(node, {"Int", "Float", "Bool", "IntImplicit", "FloatImplicit", "ScalarImplicit", "item"});
}

// The nodes whose results depend only on sizes and constant numbers.
std::unordered_set<Node*> FindSizeSteps(Graph& graph) {
  std::unordered_set<Node*> steps;
  for (Node* node : AllNodes(graph)) {
    const auto is_size = [&](Value* input) {
      return !IsTensor(input) || ConstantWithoutAxes(input) || steps.contains(input->node());
    };
    const bool computes =
        IsSizeArithmetic(node) && IsTensor(node->output()) && std::ranges::all_of(node->inputs(), is_size);
    if (computes || node->kind() == prim::NumToTensor) steps.insert(node);
  }
  return steps;
}

// Removes one connected component from `steps`, and returns it.
std::vector<Node*> TakeGroup(std::unordered_set<Node*>& steps) {
  std::vector<Node*> group{steps.extract(steps.begin()).value()};
  for (size_t next = 0; next < group.size(); ++next) {
    Node* step = group[next];
    const auto join = [&](Node* neighbour) {
      if (steps.erase(neighbour) > 0) group.push_back(neighbour);
    };
    for (Value* input : step->inputs()) join(input->node());
    for (const torch::jit::Use& use : step->output()->uses()) join(use.user);
  }
  return group;
}

bool CanMoveToHost(const std::vector<Node*>& group) {
  const std::unordered_set<const Node*> inside(group.begin(), group.end());
  const auto ignores_device = [&](const torch::jit::Use& use) {
    const auto is_data = [&](Value* input) { return IsTensor(input) && !inside.contains(input->node()); };
    return inside.contains(use.user) || GivesNumber(use.user) ||
           (TakesHostNumbers(use.user) && std::ranges::any_of(use.user->inputs(), is_data));
  };
  return std::ranges::all_of(group, [&](Node* step) {
    // NumToTensor always produces a CPU tensor, so this pass changes nothing for its users.
    return step->kind() == prim::NumToTensor || std::ranges::all_of(step->output()->uses(), ignores_device);
  });
}

int PutInputsOnHost(Node* node) {
  const torch::jit::WithInsertPoint here(node);
  int changes = 0;
  for (size_t index = 0; index < node->inputs().size(); ++index) {
    const auto number = ConstantWithoutAxes(node->input(index));
    const bool names_device = node->input(index)->type()->kind() == c10::TypeKind::DeviceObjType;
    if (!names_device && (!number || number->is_cpu())) continue;
    node->replaceInput(
        index, node->owningGraph()->insertConstant(number ? c10::IValue(number->cpu()) : c10::Device(c10::kCPU)));
    ++changes;
  }
  return changes;
}

}  // namespace

int KeepSizesOnHost(Graph& graph) {
  int changes = 0;
  for (auto steps = FindSizeSteps(graph); !steps.empty();) {
    const std::vector<Node*> group = TakeGroup(steps);
    if (!CanMoveToHost(group)) continue;
    for (Node* step : group) changes += PutInputsOnHost(step);
  }
  for (Node* node : AllNodes(graph)) changes += GivesNumber(node) ? PutInputsOnHost(node) : 0;
  return changes;
}

}  // namespace ltn
