// The list of the operators that requests may share.
#include <ATen/core/dispatch/Dispatcher.h>

#include <algorithm>
#include <sstream>
#include <string>
#include <unordered_map>
#include <vector>

#include "engine/ir/effects.h"
#include "engine/kernels/registry.h"
#include "engine/lockstep/rules/stacking.h"

namespace ltn {
namespace {

using torch::jit::Stack;

bool HasRankUpTo(const c10::IValue& value, int64_t rank) { return value.isNone() || value.toTensor().dim() <= rank; }

bool AcceptsLinear(const Node&, const PackedShapes&, Stack& arguments) { return HasRankUpTo(arguments[2], 1); }

bool AcceptsProduct(const Node& node, const PackedShapes& shapes, Stack& arguments) {
  const bool are_matrices = shapes.least_rank == 2 && shapes.greatest_rank == 2;
  if (Is(&node, {"addmm"})) return are_matrices && HasRankUpTo(arguments[0], 1);
  return arguments[1].toTensor().dim() == 2 && (are_matrices || Is(&node, {"matmul"}));
}

bool AcceptsNorm(const Node&, const PackedShapes&, Stack& arguments) { return arguments[1].toListRef().size() == 1; }

// Accepts a call that works along the last axis only, and rewrites its `dim` to -1.
bool AcceptsLastAxis(const Node& node, const PackedShapes& shapes, Stack& arguments) {
  const auto index = node.schema().argumentIndexWithName("dim");
  if (!index) return false;
  c10::IValue& axes = arguments[*index];
  const bool is_list = axes.isIntList() && axes.toListRef().size() == 1;
  if (!is_list && !axes.isInt()) return false;
  const int64_t axis = is_list ? axes.toListRef()[0].toInt() : axes.toInt();
  axes = is_list ? c10::IValue(std::vector<int64_t>{-1}) : c10::IValue(-1);
  return axis == -1 || (axis == shapes.least_rank - 1 && axis == shapes.greatest_rank - 1);
}

// Accepts a gather from one shared row, which is an elementwise lookup. BERT gets its token types this way.
bool AcceptsGatherFromRow(const Node& node, const PackedShapes& shapes, Stack& arguments) {
  const at::Tensor row = arguments[0].toTensor();
  if (!shapes.are_single_rows || row.dim() != shapes.least_rank || row.dim() != shapes.greatest_rank ||
      row.numel() != row.size(-1))
    return false;
  arguments[0] = row.flatten();
  return AcceptsLastAxis(node, shapes, arguments);
}

// A pack is a vector, so a conversion that asks for a memory format such as channels-last cannot be packed.
bool AcceptsConversion(const Node& node, const PackedShapes&, Stack& arguments) {
  const auto format = node.schema().argumentIndexWithName("memory_format");
  return !format || arguments[*format].isNone() || arguments[*format].toMemoryFormat() == at::MemoryFormat::Preserve;
}

constexpr Packing kByElements{Packing::kElements, 0, true};
constexpr Packing kByLastAxis{Packing::kRows, 0, false, AcceptsLastAxis};

struct Family {
  // Space-separated names of aten:: and prim:: operators, without the namespace.
  const char* names;
  Rule rule;
};

// clang-format off
const Family kFamilies[] = {
    {"size sym_size dim numel sym_numel len dtype device layout is_floating_point is_complex is_nested is_cuda is_cpu "
     "is_sparse is_quantized zeros_like ones_like full_like empty_like new_zeros new_ones new_full "
     "new_empty _assert_tensor_metadata",
     {Rule::kMetadata}},
    {"view view_as _unsafe_view select slice narrow permute transpose t mT numpy_T swapaxes movedim squeeze unsqueeze "
     "unflatten expand expand_as broadcast_to unfold diagonal detach alias ConstantChunk dropout feature_dropout",
     {Rule::kView}},
    {"reshape reshape_as flatten ravel contiguous clone", {Rule::kViewOrCopy, StackCopy}},
    {"to _to_copy type_as", {Rule::kViewOrCopy, StackCopy, {Packing::kElements, 0, false, AcceptsConversion}}},
    // PyTorch tags most elementwise operators as pointwise. These lack the tag in some overload or version.
    {"__and__ __or__ __xor__ rsub floor_divide where masked_fill relu6 gelu hardtanh hardswish hardsigmoid leaky_relu "
     "elu selu celu softplus mish log_sigmoid threshold isfinite",
     {Rule::kCompute, StackBroadcast, kByElements}},
    {"sum mean amax amin max min any all argmax argmin linalg_vector_norm var std",
     {Rule::kCompute, StackReduction, kByLastAxis}},
    {"softmax _softmax log_softmax _log_softmax logsumexp cumsum cumprod glu",
     {Rule::kCompute, StackAlongAxes, kByLastAxis}},
    {"cat concat stack topk sort argsort prod norm flip roll cummax cummin scatter scatter_add fft_rfft",
     {Rule::kCompute, StackAlongAxes}},
    {"gather", {Rule::kCompute, StackAlongAxes, {Packing::kElements, 2, false, AcceptsGatherFromRow}}},
    {"layer_norm rms_norm", {Rule::kCompute, StackTrailing, {Packing::kRows, 0, false, AcceptsNorm}}},
    {"native_layer_norm constant_pad_nd tril triu pixel_shuffle pixel_unshuffle", {Rule::kCompute, StackTrailing}},
    {"batch_norm _native_batch_norm_legit_no_training instance_norm group_norm prelu grid_sampler stft __interpolate "
     "max_pool1d max_pool2d max_pool3d max_pool2d_with_indices avg_pool1d avg_pool2d avg_pool3d adaptive_avg_pool1d "
     "adaptive_avg_pool2d adaptive_avg_pool3d _adaptive_avg_pool2d adaptive_max_pool1d adaptive_max_pool2d "
     "reflection_pad1d reflection_pad2d replication_pad1d replication_pad2d upsample_nearest1d upsample_nearest2d "
     "upsample_nearest3d upsample_linear1d upsample_bilinear2d upsample_bicubic2d upsample_trilinear3d",
     {Rule::kCompute, StackSamples}},
    {"pad", {Rule::kCompute, StackPad}},
    {"repeat", {Rule::kCompute, StackRepeat}},
    {"index", {Rule::kCompute, StackIndex}},
    {"index_select", {Rule::kCompute, StackIndexSelect}},
    {"embedding", {Rule::kCompute, StackLookup, {Packing::kElements, 1}}},
    {"scaled_dot_product_attention", {Rule::kCompute, StackAttention}},
    {"einsum", {Rule::kCompute, StackEinsum}},
    {"bmm", {Rule::kCompute, StackProduct}},
    {"baddbmm", {Rule::kCompute, [](StackedCall& call) { return StackOnBatchAxis(call, 3, 3); }}},
    {"linear", {Rule::kCompute, StackLinear, {Packing::kRows, 0, false, AcceptsLinear}, true}},
    {"matmul mm", {Rule::kCompute, StackProduct, {Packing::kRows, 0, false, AcceptsProduct}, true}},
    {"addmm", {Rule::kCompute, StackAddmm, {Packing::kRows, 1, false, AcceptsProduct}, true}},
    {"conv1d conv2d conv3d convolution _convolution _convolution_mode conv_transpose1d conv_transpose2d conv_transpose3d",
     {Rule::kCompute, StackConvolution, {}, true}},
    {"lstm gru rnn_tanh rnn_relu lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell",
     {Rule::kCompute, StackRecurrent, {}, true}},
    {"_transformer_encoder_layer_fwd _native_multi_head_attention", {Rule::kCompute, StackEncoderLayer, {}, true}},
};
// clang-format on

const Rule* ListedRule(const std::string& name) {
  static const auto* rules = [] {
    auto* by_name = new std::unordered_map<std::string, const Rule*>;
    for (const Family& family : kFamilies) {
      std::istringstream names(family.names);
      for (std::string each; names >> each;) by_name->emplace(each, &family.rule);
    }
    return by_name;
  }();
  const auto found = rules->find(name);
  return found == rules->end() ? nullptr : found->second;
}

// Backward operators are excluded, because one may have the tag and still reduce, as prelu_backward does.
bool IsPointwise(const Node* node) {
  const c10::FunctionSchema* schema = node->maybeSchema();
  const auto handle = schema ? c10::Dispatcher::singleton().findSchema(schema->operator_name()) : std::nullopt;
  return handle && handle->hasTag(at::Tag::pointwise) && schema->name().find("backward") == std::string::npos;
}

Rule RuleForKernel(const Kernel& kernel) {
  const Independence parts = kernel.IndependentParts();
  const Packing::Unit unit = parts.unit == Independence::kElements ? Packing::kElements
                             : parts.unit == Independence::kRows   ? Packing::kRows
                                                                   : Packing::kNone;
  return {Rule::kCompute, StackOwnKernel, {unit, 0, true}, parts.has_weights};
}

Rule RuleForWrite(Node* node) {
  const std::string name = node->kind().toUnqualString();
  const Rule* functional = name.ends_with('_') ? ListedRule(name.substr(0, name.size() - 1)) : nullptr;
  const bool is_elementwise = IsPointwise(node) || (functional != nullptr && functional->stack == StackBroadcast) ||
                              Is(node, {"copy_", "fill_", "zero_", "__iand__", "__ior__", "__ixor__"});
  if (!is_elementwise || MutatedInputs(node) != std::vector{node->input(0)}) return {};
  return {Rule::kInPlace, StackBroadcast, kByElements};
}

}  // namespace

size_t CountOperands(const Node& node) {
  return node.inputs().size() - (node.kind().is_aten() || node.kind().is_prim() || IsOwnCast(&node) ? 0 : 1);
}

Rule RuleFor(Node* node) {
  if (const Kernel* kernel = KernelOf(node)) return RuleForKernel(*kernel);
  if (IsOwnCast(node)) return {Rule::kCompute, StackOwnCast};
  if (!node->kind().is_aten() && !node->kind().is_prim()) return {};
  if (Is(node, {"embedding_bag", "_embedding_bag", "_embedding_bag_forward_only"}) &&
      std::ranges::none_of(node->outputs().slice(1), &Value::hasUses))
    return {Rule::kBags, nullptr, {}, true};
  const Rule* listed = ListedRule(node->kind().toUnqualString());
  const bool is_write = !MutatedInputs(node).empty();
  const bool starts_with_tensor = !node->inputs().empty() && IsTensor(node->input(0));
  if (listed != nullptr && listed->kind == Rule::kMetadata) return is_write ? Rule() : *listed;
  // Operators on numbers and lists share their names with those on tensors.
  if (node->outputs().empty() || !std::ranges::all_of(node->outputs(), IsTensor)) return {};
  if (is_write) return starts_with_tensor ? RuleForWrite(node) : Rule();
  if (listed != nullptr && listed->kind != Rule::kCompute) return starts_with_tensor ? *listed : Rule();
  if (!node->kind().is_aten()) return {};
  // `max` and `min` have an elementwise overload beside their reductions.
  if (IsPointwise(node)) return {Rule::kCompute, StackBroadcast, kByElements};
  return listed != nullptr ? *listed : Rule();
}

}  // namespace ltn
