#include "engine/formats/graph/precision.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>
#include <vector>

#include "engine/ir/aliases.h"
#include "engine/kernels/cast.h"
#include "engine/kernels/registry.h"

namespace ltn {
namespace {

using c10::IValue;

// A larger tensor that feeds a sine or cosine is taken for a layer's weight, not for a table of frequencies.
constexpr int64_t kMaxFrequencies = 1 << 16;

bool IsLayer(const Node* node) {
  const std::string_view name = node->kind().toUnqualString();
  return name.starts_with("conv") ||
         Is(node, {"linear", "bilinear", "_convolution", "lstm", "gru", "rnn_tanh", "rnn_relu", "lstm_cell", "gru_cell",
                   "rnn_tanh_cell", "rnn_relu_cell", "_native_multi_head_attention", "_transformer_encoder_layer_fwd",
                   "scaled_dot_product_attention", "embedding_bag"});
}

// Layers and matrix products do nearly all of a model's arithmetic, so they run in the chosen dtype.
bool IsProduct(const Node* node) {
  return IsLayer(node) ||
         Is(node, {"matmul", "mm", "bmm", "mv", "addmm", "addmv", "addbmm", "baddbmm", "einsum", "tensordot"});
}

// Operators that overflow or lose accuracy in half precision, or have no kernel for it.
bool NeedsFloat32(const Node* node) {
  const std::string_view name = node->kind().toQualString();
  // clang-format off
  static const auto* names = new std::unordered_set<std::string_view>{
      "softmax", "log_softmax", "logsumexp", "exp", "expm1", "log", "log2", "log10", "log1p", "pow", "square", "rsqrt",
      "reciprocal", "sum", "prod", "cumsum", "cumprod", "norm", "frobenius_norm", "var", "std", "var_mean", "std_mean",
      "cdist", "pdist", "stft", "istft", "polar", "complex", "view_as_complex", "inverse", "pinverse", "det", "logdet",
      "slogdet", "svd", "qr", "cholesky", "cholesky_solve", "cholesky_inverse", "quantile", "nanquantile", "histc",
      "histogram", "avg_pool3d", "grid_sampler", "affine_grid_generator", "quantize_per_tensor",
      "quantize_per_tensor_dynamic", "fake_quantize_per_channel_affine", "quantized_lstm", "quantized_gru",
      "_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa"};
  // clang-format on
  const auto families = {"aten::fft_", "aten::linalg_", "aten::special_", "quantized::", "torchvision::"};
  return std::any_of(families.begin(), families.end(), [&](const char* each) { return name.starts_with(each); }) ||
         name.ends_with("_loss") || names->contains(node->kind().toUnqualString());
}

// The input's value, if it is a constant that the dtype would turn into infinity or zero, such as the -1e9 of a mask.
std::optional<double> NumberOutOfRange(const Node* node, size_t index, at::ScalarType dtype, const ObjectPtr& root) {
  const auto constant = StoredValue(node->input(index), root);
  if (!constant || node->input(index) == InputNamed(node, "eps")) return std::nullopt;
  const bool wrapped = constant->isTensor() && constant->toTensor().defined() && constant->toTensor().dim() == 0;
  const IValue number = wrapped ? constant->toTensor().item() : *constant;
  // A size or an index is never stored in a tensor of the dtype, so it may be large.
  const bool is_size = !c10::FloatType::get()->isSubtypeOf(*node->schema().arguments()[index].type()) && !wrapped;
  if (is_size || !(number.isDouble() || number.isInt())) return std::nullopt;
  const double value = number.toScalar().toDouble();
  const double size = std::abs(value);
  const bool fits = size == 0 || !std::isfinite(size) || (size >= MinNormal(dtype) && size <= MaxFinite(dtype));
  return fits ? std::nullopt : std::optional(value);
}

std::vector<size_t> TensorPositions(const Node* node) {
  std::vector<size_t> positions;
  for (size_t index = 0; index < node->inputs().size(); ++index) {
    const c10::TypePtr& type = node->input(index)->type();
    const bool holds =
        type->isSubtypeOf(*c10::OptionalType::ofTensor()) || type->isSubtypeOf(*c10::ListType::ofTensors());
    if (holds && !IsNone(node->input(index))) positions.push_back(index);
  }
  return positions;
}

void CastInputs(Node* node, CastRule rule, at::ScalarType dtype, const std::vector<size_t>& positions) {
  std::vector<Value*> inputs;
  for (const size_t position : positions) inputs.push_back(node->input(position));
  Graph& graph = *node->owningGraph();
  Node* cast = graph.create(OwnOperator("cast"), inputs, 0);
  cast->addInput(graph.insertConstant(static_cast<int64_t>(rule)));
  cast->addInput(graph.insertConstant(dtype));
  graph.insertNode(cast);
  for (const size_t position : positions) {
    node->replaceInput(position, cast->addOutput()->setType(c10::unshapedType(node->input(position)->type())));
  }
}

// A tensor that is written in place keeps its dtype, so a fill value beyond that dtype's range is clamped to the range.
void ClampFillValue(Node* node, at::ScalarType dtype, const ObjectPtr& root) {
  for (size_t index = 1; index < node->inputs().size(); ++index) {
    const auto number = NumberOutOfRange(node, index, dtype, root);
    if (!number || std::abs(*number) < 1 || IsTensor(node->input(index))) continue;
    Graph& graph = *node->owningGraph();
    Value* is_narrow =
        graph.insert(aten::eq, {graph.insert(prim::dtype, {node->input(0)}), static_cast<int64_t>(dtype)});
    Node* choice = graph.insertNode(graph.create(prim::If, {is_narrow}));
    const double largest = std::copysign(MaxFinite(dtype), *number);
    const bool whole = node->input(index)->type()->kind() == c10::TypeKind::IntType;
    const torch::jit::WithInsertPoint before(choice);
    choice->addBlock()->registerOutput(
        graph.insertConstant(whole ? IValue(static_cast<int64_t>(largest)) : IValue(largest)));
    choice->addBlock()->registerOutput(node->input(index));
    node->replaceInput(index, choice->output()->setType(node->input(index)->type()));
  }
}

void Reconcile(Node* node, at::ScalarType dtype, const ObjectPtr& root) {
  const c10::FunctionSchema* schema = node->maybeSchema();
  if (schema == nullptr || schema->is_vararg() || node->kind().is_prim()) return;
  std::vector<size_t> tensors = TensorPositions(node);
  // An operator that returns a view needs no casts, and must not be given a copy.
  const bool writes_first = MutatedInputs(node) == std::vector{node->inputs().empty() ? nullptr : node->input(0)};
  const bool is_view = schema->hasAnyAliasInfo() && !(writes_first && IsTensor(node->input(0)));
  if (tensors.empty() || (is_view && !NeedsFloat32(node)) || InputNamed(node, "out") != nullptr) return;
  if (node->kind() == aten::type_as) return;
  const auto returns_tensor = [](const c10::Argument& each) {
    return each.type()->kind() == c10::TypeKind::TensorType;
  };
  if (std::ranges::none_of(schema->returns(), returns_tensor) && !Is(node, {"meshgrid", "allclose", "equal"})) return;

  const torch::jit::WithInsertPoint here(node);
  const bool several = tensors.size() > 1 || !IsTensor(node->input(tensors[0]));
  if (writes_first) {
    ClampFillValue(node, dtype, root);
    if (several && !Is(node, {"add_", "sub_", "mul_", "div_", "copy_"}))
      CastInputs(node, CastRule::kToFirst, dtype, tensors);
    return;
  }
  bool extreme = false;
  for (size_t index = 0; index < node->inputs().size(); ++index)
    extreme |= NumberOutOfRange(node, index, dtype, root).has_value();
  if (node->kind() == aten::scaled_dot_product_attention) {
    CastInputs(node, CastRule::kToModel, dtype, {0, 1, 2});
    if (tensors.size() > 3) CastInputs(node, CastRule::kMaskToFirst, dtype, {0, 3});
  } else if (IsProduct(node)) {
    CastInputs(node, CastRule::kToModel, dtype, tensors);
  } else if (NeedsFloat32(node) || extreme) {
    CastInputs(node, CastRule::kToFloat32, dtype, tensors);
  } else if (several && node->kind().is_aten() && !Is(node, {"add", "sub", "mul", "div"})) {
    CastInputs(node, CastRule::kToWidest, dtype, tensors);
  }
}

// Only a graph that names another float dtype needs casts to run in float32. Needless casts prevent weight packing.
bool NamesOtherFloat(Node* node) {
  const Value* named = InputNamed(node, "dtype");
  const auto code = named != nullptr ? torch::jit::toIValue(named) : std::nullopt;
  return code && code->isInt() && at::isFloatingType(code->toScalarType()) && code->toScalarType() != at::kFloat;
}

// Finds the tensors that angles are computed from, as in rotary embeddings. They must stay in float32: at position
// 1,000, a frequency that is rounded to three digits puts the angle off by radians.
Locations FindFrequencies(const ModuleTree& tree, const std::vector<GraphPtr>& methods) {
  std::vector<Node*> unvisited;
  for (const GraphPtr& method : methods) {
    for (Node* angle : NodesOf(*method, {"sin", "cos", "polar"})) unvisited.push_back(angle);
  }
  if (unvisited.empty()) return {};
  const Aliases aliases(tree, methods);
  std::unordered_set<const Node*> seen;
  Locations found;
  while (!unvisited.empty()) {
    Node* node = unvisited.back();
    unvisited.pop_back();
    if (!seen.insert(node).second || IsLayer(node) || Is(node, {"size", "dim", "dtype", "device"})) continue;
    for (Value* input : node->inputs()) {
      if (IsModule(input)) continue;
      for (const Region* region : aliases.Of(input)) {
        if (region->location) found.insert(*region->location);
      }
      unvisited.push_back(input->node());
    }
    for (Block* block : node->blocks()) unvisited.push_back(block->return_node());
  }
  return found;
}

// Whether the cast turned a mask into infinities, or an epsilon into zeros.
bool IsOutOfRange(const at::Tensor& tensor, const at::Tensor& cast) {
  if (tensor.layout() != at::kStrided || cast.is_meta() || tensor.numel() == 0) return false;
  if (!cast.isinf().equal(tensor.isinf())) return true;
  const double largest = tensor.abs().max().item<double>();
  return largest > 0 && largest < MinNormal(cast.scalar_type());
}

IValue ValueAt(const Location& location) {
  return location.module != nullptr ? location.module->getAttr(location.attribute) : location.constant;
}

// Finds the storages that a method writes, which stay in float32. A counter in bfloat16 would stop at 256, and a cast
// would separate a tensor from its views.
std::unordered_set<const void*> FindWrittenMemory(const ModuleTree& tree, const std::vector<GraphPtr>& methods) {
  const Aliases aliases(tree, methods);
  std::unordered_set<const void*> written;
  for (const GraphPtr& method : methods) {
    for (Node* node : AllNodes(*method)) {
      for (const Region* region : IsOpaque(node) ? Regions() : aliases.WrittenBy(node)) {
        const IValue value =
            region->kind == Region::kTensor && region->location ? ValueAt(*region->location) : IValue();
        if (!value.isTensor() || !value.toTensor().has_storage() || value.toTensor().requires_grad()) continue;
        written.insert(value.toTensor().storage().unsafeGetStorageImpl());
      }
    }
  }
  return written;
}

}  // namespace

void CastWeights(const ModuleTree& tree, const torch::jit::Module& module, const std::vector<GraphPtr>& methods,
                 at::ScalarType dtype) {
  std::unordered_set<const void*> done;
  for (const Location& location : dtype == at::kFloat ? Locations() : FindFrequencies(tree, methods)) {
    const IValue value = ValueAt(location);
    const bool is_table = value.isTensor() && value.toTensor().defined() && value.toTensor().numel() <= kMaxFrequencies;
    if (is_table && value.toTensor().scalar_type() == at::kFloat) done.insert(value.internalToPointer());
  }
  const std::unordered_set<const void*> written = FindWrittenMemory(tree, methods);
  // Module::to would cast integer buffers too, and miss tensors that are neither parameters nor buffers.
  const auto cast_all = [&](const IValue& whole) {
    whole.visit([&](const IValue& part) {
      if (!part.isTensor() || !part.toTensor().defined()) return part.isCustomClass();
      const at::Tensor& tensor = part.toTensor();
      if (!tensor.is_floating_point() || tensor.scalar_type() == dtype || done.contains(part.internalToPointer()))
        return true;
      const bool is_state = tensor.has_storage() && written.contains(tensor.storage().unsafeGetStorageImpl());
      if (is_state && tensor.scalar_type() == at::kFloat) return true;
      const at::Tensor cast = tensor.to(dtype);
      // The data is replaced in place, so that tied weights stay tied. A parameter is never a mask or an epsilon.
      if (tensor.requires_grad() || !IsOutOfRange(tensor, cast)) tensor.set_data(cast);
      return true;
    });
  };
  cast_all(IValue(tree.root()));
  for (const GraphPtr& graph : AllGraphs(module)) {
    for (Node* node : AllNodes(*graph)) {
      const auto constant = node->kind() == prim::Constant ? torch::jit::toIValue(node->output()) : std::nullopt;
      // The tracer turns Python numbers into 0-d tensors, which take no part in choosing a result's dtype.
      if (constant && !(constant->isTensor() && constant->toTensor().dim() == 0)) cast_all(*constant);
    }
  }
}

void ReconcileDtypes(const GraphPtr& graph, at::ScalarType dtype, const ObjectPtr& root) {
  ForEachGraph(graph, [&](const GraphPtr& each) {
    if (dtype == at::kFloat && !AnyNode(*each, NamesOtherFloat)) return;
    for (Node* node : AllNodes(*each)) Reconcile(node, dtype, root);
  });
}

}  // namespace ltn
