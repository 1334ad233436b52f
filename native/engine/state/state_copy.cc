#include "engine/state/state_copy.h"

#include <unordered_map>
#include <utility>
#include <vector>

#include "engine/base/storage_view.h"

namespace ltn {
namespace {

using c10::IValue;

// IValue::deepcopy would part views from their bases, and tie the copy of a parameter to the original's gradient.
class StateCopier {
 public:
  explicit StateCopier(const Writes& writes) : writes_(writes) {}

  IValue Copy(const IValue& value) {
    if (!value.isPtrType()) return value;
    if (const auto known = copies_.find(value.internalToPointer()); known != copies_.end()) return known->second;
    IValue& copy = copies_[value.internalToPointer()];
    if (value.isTensor()) return copy = CopyTensor(value.toTensor());
    if (value.isCustomClass()) return copy = value.deepcopy();
    if (value.isObject()) {
      const ObjectPtr object = value.toObjectRef().copy();
      copy = object;
      if (value.isModule()) modules[&value.toObjectRef()] = object;
      for (size_t slot = 0; slot < object->slots().size(); ++slot) {
        const Location location = AttributeOf(&value.toObjectRef(), object->type()->getAttributeName(slot));
        if (!value.isModule() || object->getSlot(slot).isModule() || writes_.changed_in_place.contains(location)) {
          object->setSlot(slot, Copy(object->getSlot(slot)));
        }
      }
    } else if (value.isList()) {
      auto list = value.toList().copy();
      copy = list;
      for (size_t index = 0; index < list.size(); ++index) list.set(index, Copy(list.get(index)));
    } else if (value.isGenericDict()) {
      auto dict = value.toGenericDict().copy();
      copy = dict;
      for (const auto& entry : dict) entry.setValue(Copy(entry.value()));
    } else if (value.isTuple()) {
      std::vector<IValue> items;
      for (const IValue& item : value.toTupleRef().elements()) items.push_back(Copy(item));
      copy = c10::ivalue::Tuple::createNamed(std::move(items), value.toTupleRef().type());
    } else {
      copy = value;
    }
    return copy;
  }

  std::map<ModuleId, ObjectPtr> modules;

 private:
  at::Tensor CopyTensor(const at::Tensor& tensor) {
    if (!tensor.defined()) return tensor;
    if (tensor.layout() != at::kStrided || tensor.is_quantized() || tensor.is_nested()) return tensor.detach().clone();
    at::Tensor& bytes = storages_[tensor.storage().unsafeGetStorageImpl()];
    if (!bytes.defined()) {
      const auto length = static_cast<int64_t>(tensor.storage().nbytes());
      bytes = ViewOfStorage(tensor, at::kByte, {length}, {1}, 0).clone();
    }
    at::Tensor copy =
        ViewOfStorage(bytes, tensor.scalar_type(), tensor.sizes(), tensor.strides(), tensor.storage_offset());
    if (!tensor.requires_grad() || !tensor.is_leaf()) return copy;
    copy.set_requires_grad(true);
    if (tensor.grad().defined()) copy.mutable_grad() = tensor.grad().clone();
    return copy;
  }

  const Writes& writes_;
  std::unordered_map<const void*, IValue> copies_;
  std::unordered_map<const void*, at::Tensor> storages_;
};

}  // namespace

void StateCopy::Swap(const Location& location, IValue& value) {
  if (location.module == nullptr) return constants[location].swap(value);
  const ObjectPtr& module = modules.at(location.module);
  const size_t slot = module->type()->getAttributeSlot(location.attribute);
  module->setSlot(slot, std::exchange(value, module->getSlot(slot)));
}

std::vector<IValue> CopyValues(const std::vector<IValue>& values) {
  const c10::InferenceMode outside(false);
  const at::NoGradGuard no_grad;
  const Writes none;
  StateCopier copier(none);
  return c10::fmap(values, [&](const IValue& value) { return copier.Copy(value); });
}

StateCopy CopyState(const ObjectPtr& root, const Writes& writes) {
  const c10::InferenceMode outside(false);
  const at::NoGradGuard no_grad;
  StateCopier copier(writes);
  StateCopy copy{copier.Copy(IValue(root)).toObject(), {}, std::move(copier.modules)};
  for (const Location& location : writes.changed_in_place) {
    if (location.module == nullptr) copy.constants[location] = copier.Copy(location.constant);
  }
  return copy;
}

std::vector<Location> LiftWrittenConstants(Graph& graph, const Writes& writes) {
  std::vector<Location> lifted;
  std::map<Location, Value*> inputs;
  const auto input_for = [&](const Location& location) {
    Value*& input = inputs[location];
    if (input == nullptr) {
      input = graph.addInput()->setType(c10::unshapedType(location.constant.type()));
      lifted.push_back(location);
    }
    return input;
  };
  for (Node* node : AllNodes(graph)) {
    if (node->hasAttribute(attr::Subgraph)) {
      for (const Location& location : LiftWrittenConstants(*node->g(attr::Subgraph), writes)) {
        node->addInput(input_for(location));
      }
    }
    const auto constant = node->kind() == prim::Constant ? torch::jit::toIValue(node->output()) : std::nullopt;
    if (!constant || !constant->isPtrType() || !writes.changed_in_place.contains(ConstantAt(*constant))) continue;
    node->output()->replaceAllUsesWith(input_for(ConstantAt(*constant)));
    node->destroy();
  }
  return lifted;
}

}  // namespace ltn
