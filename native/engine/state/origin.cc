#include "engine/state/origin.h"

#include <algorithm>
#include <utility>

#include "engine/ir/effects.h"

namespace ltn {
namespace {

using c10::TypeKind;

// A device does not depend on the call, since every call's tensors are on the model's device.
bool ReadsDevice(const Node* node) { return Is(node, {"device", "is_cuda", "is_cpu"}); }

// Whether the result depends only on the input's structure (type, shape, length or keys), and not on its elements.
bool ReadsStructure(const Node* node, size_t index) {
  if (Is(node, {"isinstance", "__is__", "__isnot__"})) return true;
  if (index > 0)
    return Is(node, {"to", "type_as", "view_as", "expand_as", "reshape_as"}) && IsTensor(node->input(index));
  // Which constant keys a dict has is part of its structure, as a length is.
  if (Is(node, {"__contains__"})) {
    return node->input(0)->type()->kind() == TypeKind::DictType && node->input(1)->node()->kind() == prim::Constant;
  }
  return Is(node, {"size", "dim", "len", "numel", "shape", "keys", "_shape_as_tensor", "zeros_like", "ones_like",
                   "empty_like", "full_like", "new_zeros", "new_ones", "new_empty", "new_full"});
}

bool ReadsDtype(const Node* node, size_t index) {
  return Is(node, {"dtype", "layout", "is_floating_point"}) ||
         (index > 0 && Is(node, {"to", "type_as"}) && IsTensor(node->input(index)));
}

bool SizesFromValues(const Node* node) {
  const torch::jit::Operator* known = node->maybeOperator();
  const auto tags = known != nullptr ? known->getTags() : c10::ArrayRef<at::Tag>();
  return std::find(tags.begin(), tags.end(), at::Tag::dynamic_output_shape) != tags.end() ||
         Is(node, {"nonzero_numpy", "argwhere", "index", "nms", "tensor_split"}) ||
         (Is(node, {"where"}) && node->inputs().size() == 1);
}

// Whether a value of this type can be used as a size. Tensors are excluded, because their elements decide a size only
// in the operators that SizesFromValues lists.
bool IsNumeric(const c10::TypePtr& type) {
  const auto inner = type->containedTypes();
  const TypeKind kind = type->kind();
  if (kind == TypeKind::TensorType || kind == TypeKind::ClassType || kind == TypeKind::NoneType ||
      kind == TypeKind::StringType) {
    return false;
  }
  if (kind == TypeKind::DictType) return IsNumeric(inner[1]);
  return inner.empty() || std::any_of(inner.begin(), inner.end(), IsNumeric);
}

}  // namespace

bool Origin::Join(const Origin& other) {
  const size_t before = history.size();
  if (this != &other) history.insert(other.history.begin(), other.history.end());
  bool changed = history.size() != before;
  for (bool Origin::* flag : {&Origin::values, &Origin::sized_by_values, &Origin::arguments, &Origin::control_dependent,
                              &Origin::quotient, &Origin::rounded_quotient}) {
    if (other.*flag) changed |= !std::exchange(this->*flag, true);
  }
  return changed;
}

Origin Origin::AsCondition() const {
  Origin decided;
  decided.values = decided.sized_by_values = values;
  decided.control_dependent = control_dependent || arguments;
  decided.history = history;
  return decided;
}

Origin OriginOfResult(const Node* node, size_t first_input, const std::function<Origin(Value*, bool)>& origin_of) {
  Origin result;
  const bool passes_on = BuildsContainer(node) || ExtractsItem(node) || IsTypeRefinement(node);
  int from_arguments = 0;
  for (size_t index = first_input; index < node->inputs().size(); ++index) {
    Value* value = const_cast<Node*>(node)->input(index);
    Origin input = origin_of(value, !passes_on && !ReadsStructure(node, index));
    if (ReadsDtype(node, index)) {
      input.values = input.sized_by_values = false;
    } else if (ReadsStructure(node, index)) {
      input.values = input.sized_by_values;
    }
    input.sized_by_values |= input.values && (SizesFromValues(node) || IsNumeric(value->type()));
    from_arguments += input.arguments;
    if (ReadsDevice(node)) {
      result.history = input.history;
    } else {
      result.Join(input);
    }
  }
  result.values |= DrawsRandomNumbers(node);
  result.quotient |= node->kind() == aten::div && from_arguments == 2;
  if (node->kind() == aten::round && result.quotient && !result.values) {
    result.arguments = result.control_dependent = false;
    result.rounded_quotient = true;
  }
  return result;
}

bool IsDictName(const Value* value) {
  const Node* unpack = value->node();
  if (unpack->kind() != prim::TupleUnpack || value->offset() != 0 || value->type()->kind() != TypeKind::StringType)
    return false;
  const Node* pick = unpack->input()->node();
  return Is(pick, {"__getitem__"}) && Is(pick->input(0)->node(), {"items"});
}

}  // namespace ltn
