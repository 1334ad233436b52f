// In evaluation mode, nn.TransformerEncoderLayer and nn.MultiheadAttention each call one operator that hides their
// layers from the other passes. Without a mask, this pass writes those layers out.
#include <algorithm>
#include <vector>

#include "engine/kernels/base/kernel_choice.h"
#include "engine/passes/matching/operands.h"
#include "engine/passes/passes.h"

namespace ltn {
namespace {

class EncoderWriter {
 public:
  explicit EncoderWriter(Node* node) : node_(node), here_(node) {}

  Value* Attention(Value* x, const char* heads) {
    const std::vector<int64_t> split{3, Constant(heads).toInt(),
                                     Constant("embed_dim").toInt() / Constant(heads).toInt()};
    Value* projected = Call("unflatten", {Linear(x, "qkv_weight", "qkv_bias"), c10::IValue(-1), c10::IValue(split)});
    Value* all = Call("permute", {projected, c10::IValue(std::vector<int64_t>{2, 0, 3, 1, 4})});
    const auto part = [&](int64_t index) { return Call("select", {all, c10::IValue(0), c10::IValue(index)}); };
    Value* attended = Call("scaled_dot_product_attention", {part(0), part(1), part(2)});
    Value* tokens_first = Call("transpose", {attended, c10::IValue(1), c10::IValue(2)});
    return Linear(Call("flatten", {tokens_first, c10::IValue(2)}), "proj_weight", "proj_bias");
  }

  Value* Layer() {
    Value* x = WithResidual(Named("src"), "norm_weight_1", "norm_bias_1",
                            [&](Value* input) { return Attention(input, "num_heads"); });
    return WithResidual(x, "norm_weight_2", "norm_bias_2", [&](Value* input) {
      Value* hidden =
          Call(Constant("use_gelu").toBool() ? "gelu" : "relu", {Linear(input, "ffn_weight_1", "ffn_bias_1")});
      return Linear(hidden, "ffn_weight_2", "ffn_bias_2");
    });
  }

 private:
  Value* Named(const char* name) const { return InputNamed(node_, name); }
  c10::IValue Constant(const char* name) const { return *torch::jit::toIValue(Named(name)); }

  Value* Call(const char* name, const std::vector<torch::jit::NamedValue>& arguments) {
    Value* result = node_->owningGraph()->insert(c10::Symbol::aten(name), arguments);
    result->node()->copyMetadata(node_);
    return result;
  }

  Value* Linear(Value* x, const char* weight, const char* bias) {
    return Call("linear", {x, Named(weight), Named(bias)});
  }

  template <class Inner>
  Value* WithResidual(Value* x, const char* gain, const char* offset, const Inner& inner) {
    const auto normalized = [&](Value* input) {
      const c10::IValue width = std::vector{Constant("embed_dim").toInt()};
      return Call("layer_norm", {input, width, Named(gain), Named(offset), Named("eps")});
    };
    return Constant("norm_first").toBool() ? Call("add", {inner(normalized(x)), x})
                                           : normalized(Call("add", {inner(x), x}));
  }

  Node* const node_;
  const torch::jit::WithInsertPoint here_;
};

bool CanWriteOut(Node* node, bool is_layer) {
  const size_t tensors = is_layer ? 1 : 3;
  const auto is_settled = [](const Value* input) {
    return input->node()->kind() == prim::Constant &&
           (!IsTensor(input) || IsPlainFloat(ConstantTensor(input).value_or(at::Tensor())));
  };
  if (InputNamed(node, "out") || InputNamed(node, "out0") || !IsNone(InputNamed(node, "mask")) ||
      !std::ranges::all_of(node->inputs().slice(tensors), is_settled))
    return false;
  if (!is_layer && (node->output(1)->hasUses() || node->input(1) != node->input(0) || node->input(2) != node->input(0)))
    return false;
  const int64_t width = *torch::jit::constant_as<int64_t>(node->input(tensors));
  const int64_t heads = *torch::jit::constant_as<int64_t>(node->input(tensors + 1));
  return width > 0 && heads > 0 && width % heads == 0;
}

}  // namespace

int WriteOutEncoderLayers(Graph& graph, const PassContext&) {
  const std::vector<Node*> nodes = NodesOf(graph, {"_transformer_encoder_layer_fwd", "_native_multi_head_attention"});
  // These operators also take nested tensors, which are made for padded batches.
  const auto nests = [](const Node* node) {
    return node->kind().is_aten() &&
           std::string_view(node->kind().toUnqualString()).find("nested") != std::string_view::npos;
  };
  if (nodes.empty() || AnyNode(graph, nests)) return 0;
  int changes = 0;
  for (Node* node : nodes) {
    const bool is_layer = node->outputs().size() == 1;
    if (!CanWriteOut(node, is_layer)) continue;
    node->output(0)->replaceAllUsesWith(is_layer ? EncoderWriter(node).Layer()
                                                 : EncoderWriter(node).Attention(node->input(0), "num_head"));
    node->destroy();
    ++changes;
  }
  return changes;
}

}  // namespace ltn
