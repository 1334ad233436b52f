#include "engine/passes/instrument.h"

#include <algorithm>
#include <filesystem>
#include <string>
#include <unordered_set>
#include <vector>

#include "engine/ir/effects.h"
#include "engine/kernels/registry.h"
#include "engine/state/origin.h"

namespace ltn {
namespace {

// The nodes that an answer can depend on by their values. What only decides whether to raise or to warn is left out:
// a merged call that raises is run again in halves.
std::unordered_set<const Node*> FindInfluential(Graph& graph) {
  std::unordered_set<const Node*> found;
  std::unordered_set<const Value*> needed(graph.outputs().begin(), graph.outputs().end());
  const auto need_condition = [&](Node* branch) {
    if (branch->kind() == prim::If && std::ranges::any_of(branch->blocks(), Raises)) return;
    needed.insert(branch->input(0));
    if (branch->kind() == prim::Loop) needed.insert({branch->input(1), branch->blocks()[0]->outputs()[0]});
  };
  const std::vector<Node*> nodes = AllNodes(graph);
  for (size_t before = 0; before != found.size() + needed.size();) {
    before = found.size() + needed.size();
    for (auto each = nodes.rbegin(); each != nodes.rend(); ++each) {
      Node* node = *each;
      const bool is_used = std::ranges::any_of(node->outputs(), [&](Value* output) { return needed.contains(output); });
      if (!is_used && !found.contains(node) && MutatedInputs(node).empty()) continue;
      found.insert(node);
      if (Node* outer = node->owningBlock()->owningNode()) found.insert(outer);
      if (node->blocks().empty()) {
        for (size_t index = 0; index < node->inputs().size(); ++index) {
          if (ReadsElements(node, index) || !IsTensor(node->input(index))) needed.insert(node->input(index));
        }
        continue;
      }
      need_condition(node);
      ForEachPassedValue(node, [&](Value* from, Value* to) {
        if (needed.contains(to)) needed.insert(from);
      });
    }
  }
  return found;
}

bool HoldsTensors(const Value* value) {
  const auto holds = [](const auto& self, const c10::TypePtr& type) -> bool {
    if (type->kind() == c10::TypeKind::ClassType) return false;
    return type->kind() == c10::TypeKind::TensorType ||
           std::ranges::any_of(type->containedTypes(), [&](auto& inner) { return self(self, inner); });
  };
  return holds(holds, value->type());
}

// Operators on lists and dicts only move tensors about.
bool ComputesWithTensors(Node* node) {
  if (Is(node, {"equal", "allclose", "ConstantChunk"})) return true;
  if (!std::ranges::any_of(node->outputs(), HoldsTensors)) return false;
  if (IsOpaque(node) || Is(node, {"wait", "tensor", "as_tensor"})) return true;
  const torch::jit::Operator* known = node->maybeOperator();
  if (known == nullptr || node->kind().is_prim() || ExtractsItem(node) || IsTypeRefinement(node)) return false;
  return known->isC10Op() || !node->kind().is_aten() || (!node->inputs().empty() && IsTensor(node->input(0)));
}

bool IsOnlyReturned(const Value* value) {
  return std::ranges::all_of(value->uses(), [](const torch::jit::Use& use) {
    return use.user == use.user->owningGraph()->return_node() ||
           (BuildsContainer(use.user) && IsOnlyReturned(use.user->output()));
  });
}

WatchSite::Role RoleOf(Node* node) {
  if (Is(node, {"topk"}))
    return IsConstant(InputNamed(node, "largest"), false) ? WatchSite::kPicksSmallest : WatchSite::kPicksLargest;
  if (Is(node, {"max", "amax", "argmax", "max_pool1d", "max_pool2d", "adaptive_max_pool1d", "adaptive_max_pool2d"}))
    return WatchSite::kPicksLargest;
  if (Is(node, {"min", "amin", "argmin"})) return WatchSite::kPicksSmallest;
  if (Is(node, {"gt",           "ge",      "lt",      "le",   "eq",           "ne",   "sort",
                "argsort",      "round",   "floor",   "ceil", "trunc",        "sign", "bucketize",
                "searchsorted", "isclose", "greater", "less", "floor_divide", "to",   "nms"})) {
    return WatchSite::kCompares;
  }
  if (Is(node, {"tensor", "as_tensor"}) && node->input(0)->type()->kind() == c10::TypeKind::ListType)
    return WatchSite::kReadsList;
  if (Is(node, {"all", "any"}) && IsOnlyReturned(node->output()))
    return Is(node, {"all"}) ? WatchSite::kReturnsAll : WatchSite::kReturnsAny;
  return WatchSite::kComputes;
}

// As in "aten::max at model.py:12 (return x / x.max())". A file without debug records has only its generated code.
std::string Describe(const Node* node) {
  std::string text =
      node->hasAttribute(attr::name) && !node->kind().is_prim() ? node->s(attr::name) : node->kind().toQualString();
  const torch::jit::SourceRange range =
      node->sourceRange().findSourceRangeThatGenerated().value_or(node->sourceRange());
  const auto& source = range.source();
  if (!source || range.start() >= source->size()) return text;
  const size_t line = source->lineno_for_offset(range.start());
  const size_t start = source->offset_for_line(line);
  std::string code = source->text_str().substr(start, std::min<size_t>(200, source->size() - start)).str();
  code = code.substr(0, code.find('\n'));
  code.erase(0, code.find_first_not_of(' '));
  const std::string file = std::filesystem::path(source->filename().value_or("the model")).filename().string();
  return c10::str(text, " at ", file, ":", source->lineno_to_source_lineno(line),
                  code.empty() ? "" : " (" + code + ")");
}

// A fork runs as a graph of its own, where nothing would be reported. Run in place, it gives the same.
void RunForksInPlace(Graph& graph) {
  for (Node* fork : AllNodes(graph)) {
    const auto waits = [](const torch::jit::Use& use) { return use.user->kind() == aten::wait; };
    if (fork->kind() != prim::fork || !std::ranges::all_of(fork->output()->uses(), waits)) continue;
    const torch::jit::WithInsertPoint here(fork);
    Value* result = torch::jit::insertGraph(graph, *fork->g(attr::Subgraph), fork->inputs()).at(0);
    for (const torch::jit::Use& use : fork->output()->uses()) use.user->output()->replaceAllUsesWith(result);
    while (fork->output()->hasUses()) fork->output()->uses()[0].user->destroy();
    fork->destroy();
    return RunForksInPlace(graph);
  }
}

// Both copies number their blocks alike, since they start out the same.
WatchPoints AddReports(Graph& graph, bool with_sites) {
  const std::unordered_set<const Node*> influential = FindInfluential(graph);
  std::vector<Node*> sites = AllNodes(graph);
  std::erase_if(sites, [&](Node* node) { return !influential.contains(node); });
  Value* recorder = graph.addInput("recorder")->setType(c10::IntType::get());
  WatchPoints points;
  const auto report = [&](const char* name, std::vector<Value*> values, size_t number) {
    values.insert(values.end(), {recorder, graph.insertConstant(static_cast<int64_t>(number))});
    graph.insertNode(graph.create(OwnOperator(name), values, 0));
  };
  std::unordered_set<Block*> reported{graph.block()};
  const auto report_block = [&](Block* block, bool can_be_trusted) {
    if (!reported.insert(block).second) return;
    const torch::jit::WithInsertPoint at_start(*block->nodes().begin());
    report("enter", {}, points.blocks.size());
    points.blocks.push_back(can_be_trusted);
  };
  for (Node* node : sites) {
    const torch::jit::WithInsertPoint after(node->next());
    // A transformer encoder asks this of the whole batch. Yes holds for each request, but no may be another's doing,
    // and changes what stands at the padded positions.
    if (Is(node, {"_nested_tensor_from_mask_left_aligned"})) {
      Node* branch = graph.insertNode(graph.create(prim::If, {node->output()}, 0));
      branch->addBlock();
      report_block(branch->addBlock(), false);
    }
    if (!node->blocks().empty() || !ComputesWithTensors(node)) continue;
    report_block(node->owningBlock(), true);
    if (!with_sites) continue;
    std::vector<Value*> values;
    for (size_t index = 0; index < node->inputs().size(); ++index) {
      if (HoldsTensors(node->input(index)) && ReadsElements(node, index)) values.push_back(node->input(index));
    }
    points.sites.push_back({Describe(node), RoleOf(node), values.size()});
    values.insert(values.end(), node->outputs().begin(), node->outputs().end());
    report("watch", values, points.sites.size() - 1);
  }
  return points;
}

// The same for a model's copies on several devices, which number their blocks alike. JavaScript can hold it exactly.
int64_t FingerprintOf(Graph& graph) {
  std::string steps;
  for (const Node* node : AllNodes(graph)) steps += c10::str(node->kind().toQualString(), node->inputs().size(), ";");
  return std::hash<std::string>()(steps) >> 12;
}

}  // namespace

Instrumented Instrument(Graph& graph) {
  Instrumented result{{}, graph.copy(), nullptr};
  RunForksInPlace(*result.watching);
  result.guarded = result.watching->copy();
  AddReports(*result.guarded, false);
  result.points = AddReports(*result.watching, true);
  result.points.compilation = FingerprintOf(*result.watching);
  return result;
}

}  // namespace ltn
