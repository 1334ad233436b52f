// A trace does its arithmetic on sizes with 0-d tensors, and the loader puts their constants on the device. Then `c //
// 2` is a kernel, a download and a wait. A group of such steps can have its constants on the host instead, if nothing
// that leaves the group could tell where it was computed.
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

// These take a number on the host beside a tensor on any device.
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

// The steps that are computed from sizes and constant numbers alone.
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

// Takes out of `steps` all that are connected with one of them.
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
  const auto is_blind = [&](const torch::jit::Use& use) {
    const auto is_data = [&](Value* input) { return IsTensor(input) && !inside.contains(input->node()); };
    return inside.contains(use.user) || GivesNumber(use.user) ||
           (TakesHostNumbers(use.user) && std::ranges::any_of(use.user->inputs(), is_data));
  };
  return std::ranges::all_of(group, [&](Node* step) {
    // A size itself is on the host in any case.
    return step->kind() == prim::NumToTensor || std::ranges::all_of(step->output()->uses(), is_blind);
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
