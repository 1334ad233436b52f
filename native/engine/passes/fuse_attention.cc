#include <cmath>
#include <optional>
#include <unordered_set>

#include "engine/kernels/registry.h"
#include "engine/passes/fusion.h"
#include "engine/passes/passes.h"

namespace ltn {
namespace {

// A float, which tracing turns into a 0-d tensor.
std::optional<double> PositiveConstant(const Value* value) {
  const auto tensor = ConstantTensor(value);
  std::optional<double> number;
  if (tensor && tensor->dim() == 0 && tensor->is_floating_point()) number = tensor->item<double>();
  if (value->type()->kind() == c10::TypeKind::FloatType) number = torch::jit::constant_as<double>(value);
  return number > 0 && std::isfinite(*number) ? number : std::nullopt;
}

// Takes in the next node if it is one of these, with the chain's result as its first input.
Node* TakeStep(Chain& chain, std::initializer_list<std::string_view> names, size_t inputs) {
  Node* next = chain.Next();
  const bool fits = next != nullptr && Is(next, names) && next->inputs().size() == inputs &&
                    next->input(0) == chain.nodes.back()->output();
  return fits ? chain.nodes.emplace_back(next) : nullptr;
}

// softmax(query @ key * scale + mask, -1) @ value, from its first product. Null for anything else.
Node* FuseFrom(Node* product) {
  Chain chain(product);
  Node* scaling = TakeStep(chain, {"div", "mul"}, 2);
  Node* masking = TakeStep(chain, {"add"}, 3);
  Node* softmax = TakeStep(chain, {"softmax"}, 3);
  Node* weighting = TakeStep(chain, {"matmul"}, 2);
  if (scaling == nullptr || softmax == nullptr || weighting == nullptr) return nullptr;
  const auto factor = PositiveConstant(scaling->input(1));
  if (!factor || torch::jit::toIValue(softmax->input(1)) != c10::IValue(-1) || !IsNone(softmax->input(2)))
    return nullptr;
  if (masking != nullptr && (masking->input(1)->type()->kind() != c10::TypeKind::TensorType ||
                             torch::jit::toIValue(masking->input(2)) != c10::IValue(1))) {
    return nullptr;
  }
  Graph& graph = *product->owningGraph();
  const torch::jit::WithInsertPoint here(weighting);
  Value* mask = masking != nullptr ? masking->input(1) : graph.insertConstant(c10::IValue());
  Node* fused = graph.create(OwnOperator("attention"),
                             {product->input(0), product->input(1), weighting->input(1), mask,
                              graph.insertConstant(*factor), graph.insertConstant(Is(scaling, {"div"}))});
  chain.ReplaceBy(fused);
  return weighting;
}

}  // namespace

int FuseAttention(Graph& graph, const PassContext&) {
  // A chain's last product is destroyed with it, and must not be looked at again.
  std::unordered_set<const Node*> gone;
  for (Node* product : NodesOf(graph, {"matmul"})) {
    if (!gone.contains(product) && product->inputs().size() == 2) gone.insert(FuseFrom(product));
  }
  return gone.size() - gone.count(nullptr);
}

}  // namespace ltn
