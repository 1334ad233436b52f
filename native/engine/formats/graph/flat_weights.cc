#include "engine/formats/graph/flat_weights.h"

#include <algorithm>
#include <vector>

namespace ltn {
namespace {

// The tensors in `list`. The result is empty unless every one is stored in the model and has its own storage.
std::vector<at::Tensor> SeparateWeights(const Value* list, const ObjectPtr& root) {
  std::vector<c10::IValue> items;
  if (list->node()->kind() == prim::ListConstruct) {
    for (const Value* item : list->node()->inputs()) items.push_back(StoredValue(item, root).value_or(c10::IValue()));
  } else if (const auto stored = StoredValue(list, root); stored && stored->isList()) {
    items = stored->toListRef().vec();
  }
  const auto is_separate = [](const c10::IValue& item) {
    return item.isTensor() && at::cudnn_is_acceptable(item.toTensor()) && item.toTensor().storage().use_count() == 1;
  };
  if (!std::ranges::all_of(items, is_separate)) return {};
  return c10::fmap(items, [](const c10::IValue& item) { return item.toTensor(); });
}

void Flatten(Node* layer, const ObjectPtr& root) {
  const std::vector<at::Tensor> weights = SeparateWeights(InputNamed(layer, "params"), root);
  const auto layers = torch::jit::constant_as<int64_t>(InputNamed(layer, "num_layers"));
  const auto bidirectional = torch::jit::constant_as<bool>(InputNamed(layer, "bidirectional"));
  if (weights.size() < 2 || layers.value_or(0) < 1 || !bidirectional || weights[0].dim() != 2 || weights[1].dim() != 2)
    return;
  // The index of a kind in this list is cuDNN's mode number for that kind.
  const std::vector<std::string_view> kinds{"rnn_relu", "rnn_tanh", "lstm", "gru"};
  const int64_t mode = std::ranges::find(kinds, layer->kind().toUnqualString()) - kinds.begin();
  const int64_t units = weights[0].size(0) / (Is(layer, {"lstm"}) ? 4 : Is(layer, {"gru"}) ? 3 : 1);
  const int64_t projected = weights[1].size(1) == units ? 0 : weights[1].size(1);
  const int64_t weights_per_layer = weights.size() / (*layers * (*bidirectional ? 2 : 1));
  at::_cudnn_rnn_flatten_weight(weights, weights_per_layer, weights[0].size(1), mode, units, projected, *layers,
                                /*batch_first=*/false, *bidirectional);
}

}  // namespace

void FlattenRecurrentWeights(const std::vector<GraphPtr>& methods, const ObjectPtr& root) {
  for (const GraphPtr& method : methods) {
    for (Node* layer : NodesOf(*method, {"rnn_relu", "rnn_tanh", "lstm", "gru"})) {
      try {
        Flatten(layer, root);
      } catch (const c10::Error&) {
        // cuDNN cannot run this layer either, so the first call will report the reason.
      }
    }
  }
}

}  // namespace ltn
