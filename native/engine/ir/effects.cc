#include "engine/ir/effects.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <algorithm>
#include <mutex>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace ltn {
namespace {

bool IsBuiltIn(const Node* node) { return node->kind().is_aten() || node->kind().is_prim(); }

// A schema without alias annotations proves nothing: type_as, dropout, einsum, dequantize and many more may return
// their input. An operator counts as allocating only if it has a "structured" kernel, whose result is allocated before
// it runs, or the "core" tag, whose operators compilers rely on to be functional.
bool IsStructuredOrCore(c10::Symbol kind) {
  for (const auto& overload : torch::jit::getAllOperatorsFor(kind)) {
    const auto handle = c10::Dispatcher::singleton().findSchema(overload->schema().operator_name());
    if (!handle || handle->schema().hasAnyAliasInfo()) continue;
    if (handle->hasTag(at::Tag::core) ||
        handle->hasKernelForDispatchKey(c10::DispatchKey::CompositeExplicitAutogradNonFunctional)) {
      return true;
    }
  }
  return false;
}

// Common operators that allocate but have neither a structured kernel nor the core tag. An omission only costs speed.
bool IsListedAsAllocating(std::string_view name) {
  // clang-format off
  static const auto* names = new std::unordered_set<std::string_view>{
      "linear", "bilinear", "matmul", "tensordot", "outer", "scaled_dot_product_attention",
      "_native_multi_head_attention", "_transformer_encoder_layer_fwd", "embedding_bag", "_weight_norm",
      "conv1d", "conv2d", "conv3d", "_convolution", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d",
      "batch_norm", "native_batch_norm", "instance_norm", "layer_norm", "group_norm", "rms_norm",
      "lstm", "gru", "rnn_tanh", "rnn_relu", "lstm_cell", "gru_cell", "rnn_tanh_cell", "rnn_relu_cell",
      "relu6", "prelu", "selu", "celu", "hardswish", "softmax", "log_softmax", "square", "rsub", "floor_divide",
      "max_pool1d", "max_pool2d", "max_pool3d", "adaptive_avg_pool2d", "adaptive_avg_pool3d", "__interpolate",
      "pad", "stack", "masked_fill", "masked_select", "repeat_interleave", "roll", "one_hot", "argsort", "std",
      "zero", "zeros_like", "ones_like", "empty_like", "rand_like", "randn_like", "new_zeros", "new_ones", "new_full",
      "new_empty", "tensor", "normal", "uniform", "bernoulli", "index_fill", "clip", "quantize_per_tensor",
      "__and__", "__or__", "__xor__", "__iand__", "__ior__", "__ixor__", "_index_put_impl", "_convolution_mode",
      "_grouped_mm", "mv", "inner", "cdist", "cosine_similarity", "vstack", "hstack", "tile", "grid_sampler", "stft"};
  // clang-format on
  return names->contains(name);
}

// Maps `add_` to `add`, so that both are classified alike.
std::string WithoutInPlaceMark(std::string name) {
  if (name.ends_with('_') && !name.ends_with("__")) name.pop_back();
  return name;
}

// In training mode, a normalization updates its running statistics, although its schema declares no write.
bool UpdatesStatistics(const Node* node) {
  if (InputNamed(node, "running_mean") == nullptr || InputNamed(node, "running_var") == nullptr) return false;
  if (IsNone(InputNamed(node, "running_mean")) && IsNone(InputNamed(node, "running_var"))) return false;
  const Value* training = InputNamed(node, "training");
  if (training == nullptr) training = InputNamed(node, "use_input_stats");
  if (training == nullptr) return !Is(node, {"_native_batch_norm_legit_no_training", "_batch_norm_no_update"});
  return !IsConstant(training, false);
}

}  // namespace

bool IsOpaque(const Node* node) {
  if (node->hasAttribute(attr::Subgraph) || Is(node, {"CallMethod", "CallFunction", "Enter", "Exit"})) return true;
  // A custom operator that was registered without a schema has no way to declare its writes.
  const torch::jit::Operator* custom = IsBuiltIn(node) ? nullptr : node->maybeOperator();
  return custom != nullptr && custom->aliasAnalysisKind() == c10::AliasAnalysisKind::CONSERVATIVE &&
         node->kind().ns() != c10::Symbol::fromQualString("namespaces::quantized");
}

std::vector<Value*> MutatedInputs(Node* node) {
  if (node->kind() == prim::SetAttr) return {node->input(0)};
  if (IsOpaque(node)) return node->inputs().vec();
  const c10::FunctionSchema* schema = node->maybeSchema();
  if (schema == nullptr) return {};
  if (UpdatesStatistics(node)) return {InputNamed(node, "running_mean"), InputNamed(node, "running_var")};
  std::vector<Value*> mutated;
  for (size_t index = 0; index < std::min(schema->arguments().size(), node->inputs().size()); ++index) {
    const c10::AliasInfo* alias = schema->arguments()[index].alias_info();
    if (alias != nullptr && alias->isWrite()) mutated.push_back(node->input(index));
  }
  return mutated;
}

bool AllocatesResult(const Node* node) {
  const std::string_view qualified = node->kind().toQualString();
  if (qualified.starts_with("torchvision::")) return Is(node, {"nms", "roi_align", "roi_pool", "deform_conv2d"});
  if (qualified.starts_with("libtorch_node::")) return !IsOwnCast(node);
  if (qualified.starts_with("quantized::")) return qualified.find("_norm") != qualified.npos || Is(node, {"prelu"});
  // With one operand, einsum may return a view.
  if (Is(node, {"einsum"}))
    return BuildsContainer(node->input(1)->node()) && node->input(1)->node()->inputs().size() > 1;
  const c10::FunctionSchema* schema = node->maybeSchema();
  if (!node->kind().is_aten() || schema == nullptr || schema->returns().empty()) return false;
  // Operators on lists share their names with those on tensors, as `add` and `copy` do.
  const auto is_new_tensor = [](const c10::Argument& result) {
    const c10::AliasInfo* alias = result.alias_info();
    return (result.type()->kind() == c10::TypeKind::TensorType || *result.type() == *c10::ListType::ofTensors()) &&
           (alias == nullptr || alias->isWrite());
  };
  if (!std::all_of(schema->returns().begin(), schema->returns().end(), is_new_tensor)) return false;

  static auto* mutex = new std::mutex;
  static auto* verdicts = new std::unordered_map<c10::Symbol, bool>;
  const std::lock_guard lock(*mutex);
  const auto [verdict, is_new] = verdicts->try_emplace(node->kind());
  if (is_new) {
    const std::string name = WithoutInPlaceMark(node->kind().toUnqualString());
    verdict->second = IsListedAsAllocating(name) || IsStructuredOrCore(c10::Symbol::aten(name));
  }
  return verdict->second;
}

std::vector<Value*> AliasedInputs(Node* node) {
  if (AllocatesResult(node)) return UpdatesStatistics(node) ? std::vector<Value*>() : MutatedInputs(node);
  // These operators read only a dtype or a shape from their second tensor.
  if (node->kind().is_aten() && Is(node, {"to", "type_as", "view_as", "expand_as", "reshape_as"})) {
    return {node->input(0)};
  }
  return node->inputs().vec();
}

bool IsTypeRefinement(const Node* node) {
  return IsBuiltIn(node) && Is(node, {"unchecked_cast", "unchecked_unwrap_optional", "_unwrap_optional"});
}

bool DrawsRandomNumbers(const Node* node) {
  if (Is(node, {"scaled_dot_product_attention"}))
    return torch::jit::toIValue(InputNamed(node, "dropout_p")) != c10::IValue(0.0);
  const Value* training = InputNamed(node, "train");
  return node->isNondeterministic() && !(training != nullptr && IsConstant(training, false));
}

bool IsOwnCast(const Node* node) { return std::string_view(node->kind().toQualString()) == "libtorch_node::cast"; }

bool ExtractsItem(const Node* node) {
  return IsBuiltIn(node) && Is(node, {"__getitem__", "TupleIndex", "TupleUnpack", "ListUnpack"});
}

bool BuildsContainer(const Node* node) {
  return node->kind().is_prim() && Is(node, {"ListConstruct", "TupleConstruct", "DictConstruct", "CreateObject"});
}

}  // namespace ltn
