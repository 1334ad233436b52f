#include <ATen/ExpandUtils.h>
#include <torch/csrc/jit/runtime/custom_operator.h>

#include <array>
#include <cmath>
#include <mutex>
#include <optional>
#include <unordered_set>

#include "engine/passes/fusion.h"
#include "engine/passes/passes.h"

namespace ltn {
namespace {

// With fewer scores than this the fused kernel is no faster, and the plain steps give Python's own rounding.
constexpr int64_t kLeastFusedScores = 1 << 16;

bool FusedKernelTakes(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                      const std::optional<at::Tensor>& mask) {
  const auto like_query = [&](const at::Tensor& each) {
    return IsPlainFloat(each) && each.dim() == 4 && each.sizes().slice(0, 2) == query.sizes().slice(0, 2) &&
           each.size(3) == query.size(3);
  };
  if (query.dim() != 4 || !like_query(query) || !like_query(key) || !like_query(value) || key.size(2) != value.size(2))
    return false;
  const std::array scores{query.size(0), query.size(1), query.size(2), key.size(2)};
  if (c10::multiply_integers(scores) < kLeastFusedScores || query.numel() == 0) return false;
  if (!mask) return true;
  // For a row that is masked out entirely, softmax gives NaN and the fused kernel 0.
  return IsPlainFloat(*mask) && mask->dim() >= 2 && at::is_expandable_to(mask->sizes(), scores) &&
         !mask->amax(-1).isneginf().any().item<bool>();
}

void RunAttention(torch::jit::Stack& stack) {
  const bool divides = torch::jit::pop(stack).toBool();
  const double factor = torch::jit::pop(stack).toDouble();
  const auto mask = torch::jit::pop(stack).toOptional<at::Tensor>();
  const at::Tensor value = torch::jit::pop(stack).toTensor();
  const at::Tensor transposed_key = torch::jit::pop(stack).toTensor();
  const at::Tensor query = torch::jit::pop(stack).toTensor();
  if (transposed_key.dim() == 4 && FusedKernelTakes(query, transposed_key.mT(), value, mask)) {
    const double scale = divides ? 1 / factor : factor;
    // Later steps may count on the strides of a matrix product.
    stack.emplace_back(
        at::scaled_dot_product_attention(query, transposed_key.mT(), value, mask, 0, false, scale).contiguous());
    return;
  }
  at::Tensor scores = at::matmul(query, transposed_key);
  scores = divides ? scores / factor : scores * factor;
  stack.emplace_back(at::matmul((mask ? scores + *mask : scores).softmax(-1), value));
}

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
  Node* fused = graph.create(c10::Symbol::fromQualString("libtorch_node::attention"),
                             {product->input(0), product->input(1), weighting->input(1), mask,
                              graph.insertConstant(*factor), graph.insertConstant(Is(scaling, {"div"}))});
  chain.ReplaceBy(fused);
  return weighting;
}

}  // namespace

int FuseAttention(Graph& graph, const PassContext&) {
  static std::once_flag once;
  std::call_once(once, [] {
    torch::jit::registerOperator(
        {"libtorch_node::attention(Tensor query, Tensor transposed_key, Tensor value, Tensor? mask, float factor, bool "
         "divides) -> Tensor",
         RunAttention, c10::AliasAnalysisKind::FROM_SCHEMA});
  });
  // A chain's last product is destroyed with it, and must not be looked at again.
  std::unordered_set<const Node*> gone;
  for (Node* product : NodesOf(graph, {"matmul"})) {
    if (!gone.contains(product) && product->inputs().size() == 2) gone.insert(FuseFrom(product));
  }
  return gone.size() - gone.count(nullptr);
}

}  // namespace ltn
