#include "engine/formats/exported/clean_up.h"

#include <algorithm>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "engine/formats/exported/refusals.h"
#include "engine/ir/aliases.h"

namespace ltn {

void RestoreUsualOperators(Graph& graph) {
  for (Node* node : NodesOf(graph, {"_native_batch_norm_legit_no_training", "max_pool2d_with_indices", "_softmax",
                                    "_log_softmax", "native_layer_norm", "mm"})) {
    if (Is(node, {"mm"}) && node->inputs().size() != 2) continue;
    if (InputNamed(node, "out") || InputNamed(node, "out0")) continue;
    if (std::ranges::any_of(node->outputs().slice(1), &Value::hasUses)) continue;
    const torch::jit::WithInsertPoint here(node);
    std::vector<torch::jit::NamedValue> inputs(node->inputs().begin(), node->inputs().end());
    c10::Symbol kind = aten::max_pool2d;
    if (Is(node, {"_softmax", "_log_softmax"})) {
      if (!IsConstant(node->input(2), false)) continue;
      kind = Is(node, {"_softmax"}) ? aten::softmax : aten::log_softmax;
      inputs.pop_back();
    } else if (Is(node, {"native_layer_norm", "mm"})) {
      kind = Is(node, {"mm"}) ? aten::matmul : aten::layer_norm;
    } else if (!Is(node, {"max_pool2d_with_indices"})) {
      kind = aten::batch_norm;
      inputs.emplace(inputs.begin() + 5, /*training=*/false);
      inputs.emplace_back(/*cudnn_enabled=*/true);
    }
    node->output(0)->replaceAllUsesWith(graph.insert(kind, inputs, {}, node->sourceRange()));
    node->destroy();
  }
}

void RequireShortAliasChains(Graph& graph) {
  std::unordered_map<const Value*, size_t> lengths;
  for (Node* node : AllNodes(graph)) {
    size_t length = 0;
    for (const Value* input : AliasedInputs(node)) length = std::max(length, lengths[input] + 1);
    for (const Value* output : node->outputs()) lengths[output] = HasMemory(output->type()) ? length : 0;
    RequireWithin(length, kMaxAliasChain, "views and writes in a row on one tensor");
  }
}

void LoosenStrides(const torch::jit::Module& module, Graph& graph,
                   const std::vector<std::pair<Value*, std::string>>& non_dense_inputs) {
  const std::vector<Node*> nodes = AllNodes(graph);
  std::vector<Node*> views = NodesOf(graph, {"view"});
  std::erase_if(views, [](Node* view) { return view->input(1)->type()->kind() != c10::TypeKind::ListType; });
  const std::vector<Node*> strided =
      NodesOf(graph, {"as_strided", "as_strided_", "as_strided_copy", "as_strided_scatter"});
  const bool writes = std::ranges::any_of(nodes, [](Node* node) { return !MutatedInputs(node).empty(); });

  if ((writes && !views.empty()) || (!strided.empty() && !non_dense_inputs.empty())) {
    const ModuleTree tree(module);
    const Aliases aliases(tree, {graph.shared_from_this()});
    for (const auto& [input, name] : non_dense_inputs) {
      if (std::ranges::none_of(strided,
                               [&](Node* each) { return Overlap(aliases.Of(each->input(0)), aliases.Of(input)); }))
        continue;
      throw Unsupported("it reads " + name + " by the strides of its example, which was a slice or an expansion. " +
                        "Export it with a contiguous example.");
    }
    Regions written;
    for (Node* node : nodes) written.merge(aliases.WrittenBy(node));
    std::erase_if(views, [&](Node* view) { return Overlap(aliases.Of(view->output()), written); });
  }
  for (Node* view : views) {
    view->replaceWithNewSymbol(aten::reshape);
    view->destroy();
  }
}

}  // namespace ltn
