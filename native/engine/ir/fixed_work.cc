#include "engine/ir/fixed_work.h"

#include <algorithm>
#include <string>
#include <unordered_set>

#include "engine/ir/effects.h"

namespace ltn {
namespace {

bool IsOrHoldsTensors(const c10::TypePtr& type) {
  return type->kind() == c10::TypeKind::TensorType || type->kind() == c10::TypeKind::AnyType ||
         std::ranges::any_of(type->containedTypes(), IsOrHoldsTensors);
}

// Composite operators have no tags, so they are listed by name.
bool ReadsElementsOnHost(const Node* node) {
  if (Is(node, {"Int", "Float", "Bool", "IntImplicit", "FloatImplicit", "ScalarImplicit", "ComplexImplicit", "item",
                "is_nonzero", "tolist", "format", "str", "nonzero_numpy", "argwhere", "unique_dim_consecutive",
                "_pack_padded_sequence", "_pad_packed_sequence", "_nested_tensor_from_mask",
                "_nested_tensor_from_mask_left_aligned"})) {
    return true;
  }
  if (Is(node, {"where"})) return node->inputs().size() == 1;
  const c10::FunctionSchema* schema = Is(node, {"index", "repeat_interleave"}) ? nullptr : node->maybeSchema();
  const auto handle =
      schema != nullptr ? c10::Dispatcher::singleton().findSchema(schema->operator_name()) : std::nullopt;
  return handle && DependsOnElements(*handle);
}

}  // namespace

bool DependsOnElements(const c10::OperatorHandle& handle) {
  return handle.hasTag(at::Tag::dynamic_output_shape) || handle.hasTag(at::Tag::data_dependent_output);
}

std::optional<std::string> WhyWorkIsNotFixed(Graph& graph) {
  // The tensors on the host that are computed from sizes and constants alone.
  std::unordered_set<const Value*> sizes;
  const auto is_fixed = [&](const Value* value) { return sizes.contains(value) || !IsOrHoldsTensors(value->type()); };
  for (Node* node : AllNodes(graph)) {
    const std::string name = node->kind().toQualString();
    if ((node->kind() == prim::SetAttr || (node->kind() == prim::GetAttr && !IsModule(node->output()))) &&
        IsModule(node->input(0))) {
      return "uses the attribute " + node->s(attr::name) + ", which a method writes";
    }
    const bool is_known = node->kind().is_aten() || node->kind().is_prim() || name.starts_with("libtorch_node::");
    if (!is_known || IsOpaque(node)) return "calls " + name + ", whose work cannot be seen";
    if (node->kind() == prim::Print) return "prints";
    if (DrawsRandomNumbers(node)) return "draws random numbers in " + name;
    const bool inputs_are_fixed = std::ranges::all_of(node->inputs(), is_fixed);
    if (!inputs_are_fixed && ReadsElementsOnHost(node)) return "waits for the elements of a tensor in " + name;
    if (!inputs_are_fixed || !node->blocks().empty() || node->outputs().size() != 1) continue;
    const auto constant = ConstantTensor(node->output());
    const Value* device = InputNamed(node, "device");
    const bool is_on_host = constant ? constant->is_cpu() && constant->dim() == 0
                                     : device == nullptr || IsNone(device) ||
                                           torch::jit::toIValue(device) == c10::IValue(c10::Device(c10::kCPU));
    if (is_on_host && IsTensor(node->output())) sizes.insert(node->output());
  }
  return std::nullopt;
}

}  // namespace ltn
