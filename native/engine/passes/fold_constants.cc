// Constant folding. LibTorch's own pass trusts schemas about aliasing, so it can share between calls a tensor that the
// model later writes. It also has no limit on size.
#include <torch/csrc/jit/passes/constant_propagation.h>
#include <torch/csrc/jit/passes/dead_code_elimination.h>

#include <algorithm>
#include <limits>
#include <unordered_set>
#include <utility>
#include <vector>

#include "engine/passes/passes.h"
#include "engine/state/state_copy.h"
#include "engine/weights/absent.h"

namespace ltn {
namespace {

using c10::IValue;
using torch::jit::Stack;

// A constant with more elements counts as a weight, unless folding itself generated it from small values.
constexpr int64_t kMaxSmallElements = 1024;
// Limits on what folding may generate from small values, such as masks and position tables: for one constant, and in
// total.
constexpr int64_t kMaxMadeBytes = 4 << 20;
constexpr int64_t kMaxTotalMadeBytes = 32 << 20;

std::vector<at::Tensor> TensorsIn(const Stack& values) {
  std::vector<at::Tensor> tensors;
  for (const IValue& value : values) ForEachTensorIn(value, [&](const at::Tensor& each) { tensors.push_back(each); });
  return tensors;
}

// The smaller of the logical size and the storage's size, which differ for an expanded tensor and for a slice.
int64_t BytesOf(const at::Tensor& tensor) {
  const int64_t shown = tensor.numel() * tensor.itemsize();
  return tensor.has_storage() ? std::min<int64_t>(shown, tensor.storage().nbytes()) : shown;
}

// The bytes of the outputs that do not alias an input.
int64_t NewBytes(const Stack& inputs, const Stack& outputs) {
  const std::vector<at::Tensor> given = TensorsIn(inputs);
  int64_t bytes = 0;
  for (const at::Tensor& output : TensorsIn(outputs)) {
    const auto is_base = [&](const at::Tensor& each) {
      return each.has_storage() && output.has_storage() && each.is_alias_of(output);
    };
    if (std::none_of(given.begin(), given.end(), is_base)) bytes += BytesOf(output);
  }
  for (const IValue& output : outputs) bytes += output.isList() ? output.toListRef().size() * sizeof(IValue) : 0;
  return bytes;
}

// Runs the operator on meta tensors, so that a huge result is never allocated. Returns 0 if that run fails.
int64_t PredictNewBytes(Node* node, Stack inputs) {
  // These operators' result sizes depend on their inputs' values.
  if (Is(node, {"repeat_interleave", "bincount", "one_hot"})) return std::numeric_limits<int64_t>::max();
  const auto without_data = [](const at::Tensor& tensor) { return tensor.defined() ? tensor.to(at::kMeta) : tensor; };
  try {
    for (size_t index = 0; index < inputs.size(); ++index) {
      IValue& input = inputs[index];
      if (input.isTensor()) input = without_data(input.toTensor());
      if (input.isTensorList()) input = c10::fmap(input.toTensorVector(), without_data);
      // Any other tensor, such as a mask among indices, keeps its elements, which the operator may read.
      ForEachTensorIn(input, [](const at::Tensor& each) { Restore(each); });
      if (node->schema().arguments().at(index).name() == "device") input = c10::Device(at::kMeta);
    }
    Stack stack = inputs;
    node->getOperation()(stack);
    return NewBytes(inputs, stack);
  } catch (const std::exception&) {
    return 0;
  }
}

// The node may be in a branch that never runs, so evaluating it must not crash the process, as an integer division can,
// or exhaust memory by repeating a list.
bool IsUnsafeToTry(Node* node, const Stack& inputs) {
  if (inputs.size() < 2) return false;
  if (Is(node, {"remainder", "fmod", "floordiv", "divmod", "__round_to_zero_floordiv", "__range_length"})) {
    return inputs.back().isInt() && (inputs.back().toInt() == 0 || inputs.back().toInt() == -1);
  }
  const size_t list = inputs[0].isList() ? 0 : 1;
  if (!Is(node, {"mul"}) || !inputs[list].isList() || !inputs[1 - list].isInt()) return false;
  const double items = static_cast<double>(inputs[list].toListRef().size()) * inputs[1 - list].toInt();
  return items * sizeof(IValue) > kMaxMadeBytes;
}

bool IsPure(Node* node) {
  if (BuildsContainer(node)) return node->kind() != prim::CreateObject;
  // Custom operators are excluded, because they may have internal state.
  const bool computes = node->kind().is_aten() || (node->kind().is_prim() && node->kind() != prim::GetAttr);
  return computes && !Is(node, {"Constant", "Uninitialized"}) && !node->outputs().empty() && !IsOpaque(node) &&
         !node->hasSideEffects() && !node->isNondeterministic() && MutatedInputs(node).empty();
}

// Whether the operator works on an absent weight. An omission only costs memory.
bool ReadsNoElements(Node* node) {
  return BuildsContainer(node) ||
         Is(node,
            {"t",         "transpose", "permute", "numpy_T", "mT",       "unsqueeze", "squeeze", "detach",
             "alias",     "size",      "dim",     "numel",   "dtype",    "device",    "layout",  "is_floating_point",
             "is_nested", "is_cuda",   "is_cpu",  "__is__",  "__isnot__"});
}

class Folder {
 public:
  // `may_fold` is called for every node before the graph is changed.
  template <class MayFold>
  Folder(Graph& graph, const MayFold& may_fold) {
    for (Node* node : AllNodes(graph)) {
      if (node->blocks().empty() && IsPure(node) && may_fold(node)) candidates_.insert(node);
    }
    Fold(graph.block());
  }

  int changes() const { return changes_; }

 private:
  void Fold(Block* block) {
    for (auto next = block->nodes().begin(); next != block->nodes().end();) {
      Node* node = *next++;
      if (node->kind() == prim::If) {
        FoldIf(node);
      } else if (node->kind() == prim::Loop) {
        FoldLoop(node);
      } else if (node->kind() != prim::Constant && candidates_.contains(node)) {
        FoldOperator(node);
      }
    }
  }

  void Replace(Node* node, c10::ArrayRef<Value*> values) {
    for (size_t index = 0; index < values.size(); ++index) node->output(index)->replaceAllUsesWith(values[index]);
    node->destroy();
    ++changes_;
  }

  void FoldIf(Node* node) {
    if (const auto condition = torch::jit::constant_as<bool>(node->input())) {
      Block* taken = node->blocks()[*condition ? 0 : 1];
      Fold(taken);
      while (taken->nodes().begin() != taken->nodes().end()) taken->nodes().front()->moveBefore(node);
      return Replace(node, taken->outputs().vec());
    }
    for (Block* arm : node->blocks()) Fold(arm);
    // An output that is the same in both arms does not depend on the branch.
    for (Value* output : node->outputs()) {
      Value* first = node->blocks()[0]->outputs()[output->offset()];
      Value* second = node->blocks()[1]->outputs()[output->offset()];
      const auto constant = HasMemory(first->type()) ? std::nullopt : torch::jit::toIValue(first);
      const bool equal = constant && !constant->isDouble() && first->type() == second->type() &&
                         constant == torch::jit::toIValue(second);
      const torch::jit::WithInsertPoint here(node);
      if (first == second || equal)
        output->replaceAllUsesWith(equal ? node->owningGraph()->insertConstant(*constant) : first);
    }
  }

  void FoldLoop(Node* node) {
    const bool never_runs =
        torch::jit::constant_as<int64_t>(node->input(0)).value_or(1) <= 0 || IsConstant(node->input(1), false);
    never_runs ? Replace(node, node->inputs().slice(2).vec()) : Fold(node->blocks()[0]);
  }

  void FoldOperator(Node* node) {
    Stack inputs;
    for (Value* input : node->inputs()) {
      if (input->node()->kind() != prim::Constant) return;
      const auto constant = torch::jit::toIValue(input);
      if (!constant) return;
      inputs.push_back(*constant);
    }
    if (IsUnsafeToTry(node, inputs)) return;
    const bool from_weights = std::any_of(node->inputs().begin(), node->inputs().end(), [&](Value* input) {
      const std::vector<at::Tensor> tensors = TensorsIn({*torch::jit::toIValue(input)});
      return !made_.contains(input) &&
             std::any_of(tensors.begin(), tensors.end(), [](auto& each) { return each.numel() > kMaxSmallElements; });
    });
    int64_t given = 0;
    for (const at::Tensor& tensor : TensorsIn(inputs)) given += BytesOf(tensor);
    // Folding may rearrange a weight but not enlarge it. A model may store weights compactly and expand them per call.
    const int64_t allowed = from_weights ? given + kMaxSmallElements : std::min(kMaxMadeBytes, room_ + given);
    const bool makes_tensors =
        node->kind().is_aten() && std::any_of(node->outputs().begin(), node->outputs().end(), IsTensor);
    if (makes_tensors && PredictNewBytes(node, inputs) > allowed) return;
    if (!ReadsNoElements(node)) std::ranges::for_each(TensorsIn(inputs), [](const at::Tensor& each) { Restore(each); });
    // If the operator throws, there are no outputs. The node stays, and throws with the model's source line when run.
    const auto outputs = torch::jit::runNodeIfInputsAreConstant(node, /*ignore_custom_classes=*/true);
    if (!outputs || NewBytes(inputs, *outputs) > allowed) return;

    const torch::jit::WithInsertPoint here(node);
    std::vector<Value*> constants;
    for (const IValue& output : *outputs) {
      Value* constant = InsertSharedConstant(*node->owningGraph(), output);
      if (constant == nullptr) return;
      constants.push_back(constant);
    }
    if (!from_weights) room_ -= std::max<int64_t>(NewBytes(inputs, *outputs) - given, 0);
    if (!from_weights) made_.insert(constants.begin(), constants.end());
    const std::unordered_set<Value*> operands(node->inputs().begin(), node->inputs().end());
    Replace(node, constants);
    // Free unused operands now, or every intermediate of a chain of operators on a weight would be in memory at once.
    for (Value* operand : operands) {
      if (operand->hasUses()) continue;
      made_.erase(operand);
      operand->node()->destroy();
    }
  }

  std::unordered_set<const Node*> candidates_;
  // The constants that folding generated from numbers and small tensors.
  std::unordered_set<const Value*> made_;
  int64_t room_ = kMaxTotalMadeBytes;
  int changes_ = 0;
};

}  // namespace

void RemoveUnusedNodes(Graph& graph) { torch::jit::EliminateDeadCode(graph.block()); }

int FoldScalars(Graph& graph) {
  const auto has_memory = [](const Value* value) { return HasMemory(value->type()); };
  const Folder folder(graph, [&](Node* node) {
    return std::none_of(node->inputs().begin(), node->inputs().end(), has_memory) &&
           std::none_of(node->outputs().begin(), node->outputs().end(), has_memory);
  });
  RemoveUnusedNodes(graph);
  return folder.changes();
}

int FoldConstants(Graph& graph, const PassContext& context) {
  // Fold scalars first, so that a write in a branch that never runs does not prevent folding.
  const int scalars = FoldScalars(graph);
  const Aliases aliases(context.tree, {graph.shared_from_this()});
  Regions written = aliases.Escaping();
  for (Node* node : AllNodes(graph)) written.merge(aliases.WrittenBy(node));
  const Folder folder(graph, [&](Node* node) {
    return !Overlap(aliases.Reachable(node->inputs()), written) &&
           !Overlap(aliases.Reachable(node->outputs()), written);
  });
  return scalars + folder.changes();
}

}  // namespace ltn
