// Fuses each tree of elementwise operators into one Formula. A tree grows backwards from its result, and takes in an
// operator once it holds all the users of that operator.
#include <algorithm>
#include <memory>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "engine/ir/layouts.h"
#include "engine/kernels/elementwise/formula_kernel.h"
#include "engine/passes/matching/formulas.h"
#include "engine/passes/matching/match.h"
#include "engine/passes/passes.h"

namespace ltn {
namespace {

// What fusing an operator would add to a formula, at most.
struct Addition {
  size_t terms;
  bool has_channels;
};
using Candidates = std::unordered_map<const Node*, Addition>;

// Arithmetic on sizes and positions is left out. It is seldom in float32, and would make its whole tree fall back.
Candidates FindCandidates(const std::vector<Node*>& nodes, const std::unordered_set<const Value*>& observed) {
  Candidates candidates;
  std::unordered_set<const Value*> sizes;
  const auto is_size = [&](const Value* value) {
    return !IsTensor(value) || sizes.contains(value) || ConstantNumber(value);
  };
  for (Node* node : nodes) {
    if (node->outputs().size() != 1 || node->kind() == prim::Constant) continue;
    const bool is_of_sizes =
        std::ranges::any_of(node->inputs(), IsTensor) && std::ranges::all_of(node->inputs(), is_size);
    if (is_of_sizes || Is(node, {"NumToTensor", "arange", "wrap"})) sizes.insert(node->output());
    FormulaReader reader({}, false);
    if (is_of_sizes || observed.contains(node->output()) || !reader.Add(node)) continue;
    if (MutatedInputs(node).empty() || IsSeenOnlyBy(node->input(0), node))
      candidates[node] = {reader.formula.size(),
                          std::ranges::count(reader.formula, Term::kPerChannel, &Term::kind) > 0};
  }
  return candidates;
}

class Tree {
 public:
  Tree(Node* root, const Candidates& candidates) : candidates_(candidates), nodes_{root} {
    // The users of an operator come before it in this list, so it is tried once more after each of them.
    for (size_t next = 0; next < nodes_.size(); ++next) {
      for (Value* input : nodes_[next]->inputs()) {
        if (!MayTake(input->node())) continue;
        nodes_.push_back(input->node());
        if (!FitsFormula()) nodes_.pop_back();
      }
    }
    std::ranges::sort(nodes_, [](const Node* a, const Node* b) { return a != b && a->isBefore(b); });
  }

  const std::vector<Node*>& nodes() const { return nodes_; }

 private:
  bool Has(const Node* node) const { return std::ranges::count(nodes_, node) > 0; }

  bool MayTake(const Node* node) const {
    return candidates_.contains(node) && !Has(node) &&
           std::ranges::all_of(node->output()->uses(), [&](const torch::jit::Use& use) { return Has(use.user); }) &&
           HasNoWritesBetween(node, nodes_[0]);
  }

  // Batching adds axes to the inputs that have the fewest, which would move the channels of such an input. So a formula
  // with a value for each channel has only one input.
  bool FitsFormula() const {
    size_t terms = 0;
    bool has_channels = false;
    std::unordered_set<const Value*> inputs;
    for (const Node* node : nodes_) {
      const Addition& addition = candidates_.at(node);
      terms += addition.terms;
      has_channels |= addition.has_channels;
      for (const Value* input : node->inputs().slice(0, addition.has_channels ? 1 : node->inputs().size())) {
        if (IsTensor(input) && !Has(input->node()) && !ConstantNumber(input)) inputs.insert(input);
      }
    }
    return terms <= kMaxTerms && (!has_channels || inputs.size() == 1);
  }

  const Candidates& candidates_;
  std::vector<Node*> nodes_;
};

}  // namespace

int FuseElementwise(Graph& graph, const PassContext& context) {
  const std::vector<Node*> nodes = AllNodes(graph);
  if (std::ranges::none_of(nodes, [](Node* node) { return FormulaReader({}, false).Add(node); })) return 0;
  const auto observed = FindObservedLayouts(graph, context.tree);
  Candidates candidates = FindCandidates(nodes, observed);
  Node* first = nullptr;
  int changes = 0;
  for (auto root = nodes.rbegin(); root != nodes.rend(); ++root) {
    if (!candidates.contains(*root)) continue;
    const std::vector<Node*> members = Tree(*root, candidates).nodes();
    FormulaReader reader({}, false);
    // The first input must be the one with channels, if there is one.
    for (Value* input : members[0]->inputs()) {
      if (reader.inputs.empty() && IsTensor(input) && !ConstantNumber(input)) reader.inputs.push_back(input);
    }
    Match match;
    for (Node* member : members) {
      TORCH_INTERNAL_ASSERT(reader.Add(member));
      match.Add(member);
      candidates.erase(member);
    }
    if (!match.ReplaceBy("elementwise", reader.inputs, std::make_unique<FormulaKernel>(std::move(reader.formula))))
      continue;
    first = members.back()->prev();
    for (auto member = members.rbegin(); member != members.rend(); ++member) (*member)->destroy();
    ++changes;
  }
  if (first != nullptr) ReplaceViews(graph, first, observed);
  return changes;
}

}  // namespace ltn
