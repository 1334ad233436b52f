#include <memory>
#include <unordered_set>
#include <utility>
#include <vector>

#include "engine/ir/layouts.h"
#include "engine/kernels/attention.h"
#include "engine/passes/matching/match.h"
#include "engine/passes/passes.h"

namespace ltn {
namespace {

// Whether the result is only transposed and then copied, which is how models merge the heads.
bool IsRearranged(const Value* result) {
  const Node* turn = SoleUser(result);
  const Node* copy = turn != nullptr && Is(turn, {"transpose", "permute"}) ? SoleUser(turn->output()) : nullptr;
  return copy != nullptr && Is(copy, {"contiguous", "reshape", "flatten"}) && copy->input(0) == turn->output();
}

// Follows the attention scores from the first matrix product to the second.
class DecomposedAttentionReader {
 public:
  explicit DecomposedAttentionReader(Node* product)
      : scores_(product->output()), inputs_{product->input(0), product->input(1), nullptr} {
    match_.Add(product);
  }

  // Returns the second product, or null if the pattern does not match.
  Node* Read() {
    for (Node* node = SoleUser(scores_); node != nullptr; node = SoleUser(scores_)) {
      match_.Add(node);
      if (has_softmax_ && node->kind().is_aten() && Is(node, {"matmul", "bmm"})) {
        const bool weighs = node->inputs().size() == 2 && node->input(0) == scores_;
        if (weighs) inputs_[2] = Outside(node->input(1));
        return weighs ? node : nullptr;
      }
      if (IsOwnCast(node)) {
        cast_ = node;
        scores_ = node->output(scores_->uses()[0].offset);
      } else if (node->kind().is_aten() && node->outputs().size() == 1 && ReadStep(node)) {
        scores_ = node->output();
      } else {
        break;
      }
    }
    return nullptr;
  }

  bool Replace(bool tokens_first) {
    return match_.ReplaceBy("attention", inputs_, DecomposedAttention(std::move(steps_), tokens_first));
  }

 private:
  // The `dtype` option inserts a cast just before an operator. The cast is part of the match, so use the cast's input.
  Value* Outside(Value* operand) const { return operand->node() == cast_ ? BeforeCast(operand) : operand; }

  size_t InputFor(Value* operand) {
    inputs_.push_back(Outside(operand));
    // Make a device constant a plain number, because reading it at run time would synchronize with the device.
    if (const auto number = ConstantNumber(inputs_.back());
        number && IsTensor(operand) && !ConstantTensor(inputs_.back())->is_cpu()) {
      const torch::jit::WithInsertPoint here(inputs_.back()->node());
      inputs_.back() = operand->owningGraph()->insertConstant(*number);
    }
    return inputs_.size() - 1;
  }

  bool AddStep(ScoreStep::Kind kind, Value* operand, Value* filler = nullptr) {
    steps_.push_back({kind, InputFor(operand), filler != nullptr ? InputFor(filler) : 0});
    return true;
  }

  bool ReadStep(Node* node) {
    const size_t count = node->inputs().size();
    const bool is_first = node->input(0) == scores_;
    if (Is(node, {"type_as"})) return is_first && AddStep(ScoreStep::kConvert, node->input(1));
    if (Is(node, {"to"}))
      return is_first && count == 5 && InputNamed(node, "dtype") && AddStep(ScoreStep::kConvert, node->input(1));
    if (has_softmax_ || count < 2 || InputNamed(node, "out") != nullptr) return false;
    Value* other = node->input(is_first ? 1 : 0);
    if (Is(node, {"softmax"}))
      return has_softmax_ = count == 3 && ConstantNumber(other) == -1 && AddStep(ScoreStep::kConvert, node->input(2));
    if (Is(node, {"mul"})) return AddStep(ScoreStep::kMultiply, other);
    if (Is(node, {"div"})) return is_first && count == 2 && AddStep(ScoreStep::kDivide, other);
    if (Is(node, {"add"})) return count == 3 && ConstantNumber(node->input(2)) == 1 && AddStep(ScoreStep::kAdd, other);
    if (Is(node, {"masked_fill"})) return is_first && AddStep(ScoreStep::kFill, other, node->input(2));
    if (!Is(node, {"where"}) || count != 3 || is_first) return false;
    const bool keeps = node->input(1) == scores_;
    return AddStep(keeps ? ScoreStep::kKeep : ScoreStep::kFill, node->input(0), node->input(keeps ? 2 : 1));
  }

  Match match_;
  Value* scores_;
  Node* cast_ = nullptr;
  bool has_softmax_ = false;
  std::vector<Value*> inputs_;
  std::vector<ScoreStep> steps_;
};

}  // namespace

int FuseAttention(Graph& graph, const PassContext& context) {
  if (context.device.is_cpu() && ChosenKernels() == nullptr) return 0;
  if (NodesOf(graph, {"softmax", "scaled_dot_product_attention"}).empty()) return 0;
  const auto observed = FindObservedLayouts(graph, context.tree);
  bool has_replaced_views = false;
  int changes = 0;
  for (Node* node : NodesOf(graph, {"matmul", "bmm", "scaled_dot_product_attention"})) {
    if (!Is(node, {"scaled_dot_product_attention"})) {
      if (node->inputs().size() != 2) continue;
      DecomposedAttentionReader reader(node);
      if (Node* last = reader.Read())
        changes += reader.Replace(IsRearranged(last->output()) && !observed.contains(last->output()));
    } else if (node->inputs().size() == 8 && ConstantNumber(node->input(4)) == 0 &&
               !observed.contains(node->output())) {
      const bool on_cpu = context.device.is_cpu();
      if (!on_cpu && (IsNone(node->input(3)) || torch::jit::toIValue(node->input(7)) == c10::IValue(false))) continue;
      // The fused result's layout may differ from LibTorch's, which depends on the kernel that LibTorch picks.
      if (!std::exchange(has_replaced_views, true)) ReplaceViews(graph, node, observed);
      Match match;
      match.Add(node);
      if (!match.ReplaceBy("attention", node->inputs().vec(),
                           on_cpu ? ScaledDotProductAttention() : AttentionWithFoldedHeads()))
        continue;
      // LibTorch marks this operator as random, so dead code elimination would not remove it.
      node->destroy();
      ++changes;
    }
  }
  return changes;
}

}  // namespace ltn
