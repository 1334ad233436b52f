#include "engine/formats/exported/compact_weights.h"

#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

#include "engine/formats/exported/compact_forms.h"
#include "engine/ir/aliases.h"
#include "engine/kernels/quantization.h"

namespace ltn {
namespace {

// The cast of a quantized weight's scales looks like a form of its own.
void DropInner(std::vector<CompactForm>& forms) {
  std::unordered_set<const Value*> inner;
  for (const CompactForm& form : forms) inner.insert(form.values.begin() + 1, form.values.end());
  std::erase_if(forms, [&](const CompactForm& form) { return inner.contains(form.values.front()); });
}

// A weight that the model writes must be computed anew in each call.
void DropWritten(std::vector<CompactForm>& forms, const torch::jit::Module& root, Graph& graph) {
  if (!AnyNode(graph, [](Node* node) { return !MutatedInputs(node).empty(); })) return;
  const ModuleTree tree(root);
  const Aliases aliases(tree, {graph.shared_from_this()});
  Regions written;
  for (Node* node : AllNodes(graph)) written.merge(aliases.WrittenBy(node));
  std::erase_if(forms, [&](const CompactForm& form) {
    return !form.integer_inputs && Overlap(aliases.Reachable(form.values), written);
  });
}

// A form's stored tensors are removed, so no node outside the forms may use them.
void DropShared(std::vector<CompactForm>& forms) {
  for (size_t before = 0; before != forms.size();) {
    before = forms.size();
    std::unordered_set<const Node*> inside;
    for (const CompactForm& form : forms) {
      for (const Value* value : form.values) inside.insert(value->node());
    }
    const auto is_used_outside = [&](const Value* value) {
      return std::ranges::any_of(value->uses(), [&](const torch::jit::Use& use) { return !inside.contains(use.user); });
    };
    std::erase_if(forms, [&](const CompactForm& form) {
      return std::any_of(form.values.begin() + 1, form.values.end(), is_used_outside);
    });
  }
}

// Whether two forms over the same numbers give the same weight, as when a layer is called twice.
bool HaveSameParts(const CompactWeight& a, const CompactWeight& b) {
  const auto is_same = [](const at::Tensor& x, const at::Tensor& y) {
    if (!x.defined() || !y.defined()) return x.defined() == y.defined();
    return x.is_set_to(y) || (x.dim() == 0 && y.dim() == 0 && (Restore(x), Restore(y), x.equal(y)));
  };
  return a.sizes == b.sizes && a.groups == b.groups && a.has_nibbles == b.has_nibbles && is_same(a.scales, b.scales) &&
         is_same(a.zeros, b.zeros);
}

// The weight takes the name that it had before it was made compact. Unscaled codes keep their own.
std::string AddWeight(const CompactWeight& weight, const std::string& numbers_name, StoredWeights& weights) {
  const bool is_whole = weight.scales.defined() || weight.numbers.is_floating_point();
  std::string name = is_whole ? ParametrizedName(numbers_name).value_or(numbers_name) : numbers_name;
  while (weights.Has(name)) name += "_";
  weights.Add(name, weights.AreDeferred() ? NewAbsent(weight.sizes, at::kFloat, std::make_shared<CompactWeight>(weight))
                                          : weight.Expanded());
  return name;
}

void ReplaceByWeight(const CompactForm& form, const std::string& path) {
  Value* result = form.values.front();
  Graph& graph = *result->owningGraph();
  const torch::jit::WithInsertPoint here(result->node());
  Value* value = graph.inputs()[0];
  for (const std::string& step : SplitName(path)) value = graph.insertGetAttr(value, step);
  if (form.is_transposed) value = graph.insert(aten::t, {value});
  if (form.integer_inputs != nullptr) {
    Value* inputs = graph.insert(aten::to, {form.integer_inputs}, {{"dtype", at::kFloat}});
    value = graph.insert(aten::matmul, {inputs, value}, {}, result->node()->sourceRange());
  }
  result->replaceAllUsesWith(value);
}

}  // namespace

void AbsorbCompactWeights(const torch::jit::Module& root, Graph& graph, const std::string& submodule,
                          const WeightNames& names, StoredWeights& weights) {
  std::vector<CompactForm> forms;
  for (Node* node : AllNodes(graph)) {
    if (auto form = ReadCompactForm(node, names, weights)) forms.push_back(std::move(*form));
  }
  if (forms.empty()) return;
  DropInner(forms);
  DropWritten(forms, root, graph);
  DropShared(forms);

  std::unordered_set<Node*> replaced;
  for (const CompactForm& form : forms) {
    for (Value* value : form.values) replaced.insert(value->node());
  }
  // PT2E leaves the float32 originals in the file, where nothing reads them.
  const bool has_leftovers = AnyNode(graph, Dequantizes);
  for (const auto& [value, name] : names) {
    if (has_leftovers && !value->hasUses()) replaced.insert(value->node());
    if (replaced.contains(value->node())) weights.Remove(name);
  }

  std::multimap<const Value*, std::pair<CompactWeight, std::string>> added;
  for (const CompactForm& form : forms) {
    const auto [first, end] = added.equal_range(form.numbers);
    auto known = std::find_if(first, end, [&](auto& each) { return HaveSameParts(each.second.first, form.weight); });
    if (known == end)
      known =
          added.emplace(form.numbers, std::pair(form.weight, AddWeight(form.weight, names.at(form.numbers), weights)));
    ReplaceByWeight(form, (submodule.empty() ? "" : submodule + ".") + known->second.second);
  }
  const std::vector<Node*> nodes = AllNodes(graph);
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if (replaced.contains(*node)) (*node)->destroy();
  }
}

}  // namespace ltn
