#include "engine/state/state_copy.h"

#include <ATen/EmptyTensor.h>

#include <algorithm>
#include <unordered_map>
#include <utility>
#include <vector>

#include "engine/base/storage_view.h"

namespace ltn {
namespace {

using c10::IValue;

bool IsPlainMemory(const at::Tensor& tensor) {
  return tensor.layout() == at::kStrided && !tensor.is_quantized() && !tensor.is_nested() && tensor.has_storage();
}

// The bytes of one storage that some tensors use.
struct Extent {
  at::Tensor user;
  int64_t begin;
  int64_t end;
  int64_t alignment;
};

// IValue::deepcopy would separate views from their bases, and tie a parameter's copy to the original's gradient.
class StateCopier {
 public:
  explicit StateCopier(const Writes& writes) : writes_(writes) {}

  IValue Copy(const IValue& value) {
    if (!value.isPtrType()) return value;
    if (const auto known = copies_.find(value.internalToPointer()); known != copies_.end()) return known->second;
    IValue& copy = copies_[value.internalToPointer()];
    if (value.isTensor()) return copy = CopyTensor(value.toTensor());
    if (copies_only_known && (value.isCustomClass() || value.isModule())) return copy = value;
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

  // Copies the extent's bytes. Later copies of tensors in that storage become views of those bytes.
  void CopyExtent(const Extent& extent) {
    const int64_t begin = extent.begin / extent.alignment * extent.alignment;
    storages_[extent.user.storage().unsafeGetStorageImpl()] = {
        ViewOfStorage(extent.user, at::kByte, {extent.end - begin}, {1}, begin).clone(), begin};
  }

  std::map<ModuleId, ObjectPtr> modules;
  // If set, a tensor is copied only if its storage already has been.
  bool copies_only_known = false;

 private:
  struct CopiedBytes {
    at::Tensor bytes;
    // The offset of `bytes` in the original storage.
    int64_t begin;
  };

  at::Tensor CopyTensor(const at::Tensor& tensor) {
    if (!tensor.defined()) return tensor;
    if (!IsPlainMemory(tensor)) return copies_only_known ? tensor : tensor.detach().clone();
    const void* storage = tensor.storage().unsafeGetStorageImpl();
    if (!storages_.contains(storage)) {
      if (copies_only_known) return tensor;
      CopyExtent({tensor, 0, static_cast<int64_t>(tensor.storage().nbytes()), 1});
    }
    const auto& [bytes, begin] = storages_.at(storage);
    const int64_t offset = tensor.numel() == 0 ? 0 : tensor.storage_offset() - begin / tensor.element_size();
    at::Tensor copy = ViewOfStorage(bytes, tensor.scalar_type(), tensor.sizes(), tensor.strides(), offset);
    if (!tensor.requires_grad() || !tensor.is_leaf()) return copy;
    copy.set_requires_grad(true);
    if (tensor.grad().defined()) copy.mutable_grad() = tensor.grad().clone();
    return copy;
  }

  const Writes& writes_;
  std::unordered_map<const void*, IValue> copies_;
  std::unordered_map<const void*, CopiedBytes> storages_;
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

void CopyChangedValues(std::vector<IValue>& values, c10::function_ref<bool(size_t)> is_changed) {
  bool is_any_changed = false;
  for (size_t index = 0; index < values.size(); ++index) is_any_changed |= is_changed(index);
  if (!is_any_changed) return;
  const c10::InferenceMode outside(false);
  const at::NoGradGuard no_grad;
  const Writes none;
  StateCopier copier(none);
  // The copier identifies values by address, so the originals must stay alive while it works.
  const std::vector<IValue> originals = values;
  for (const bool changed : {true, false}) {
    copier.copies_only_known = !changed;
    for (size_t index = 0; index < values.size(); ++index) {
      if (is_changed(index) == changed) values[index] = copier.Copy(originals[index]);
    }
  }
}

void TrimStorages(std::vector<IValue>& values) {
  std::unordered_map<const void*, Extent> extents;
  for (const IValue& value : values) {
    ForEachTensorIn(value, [&](const at::Tensor& tensor) {
      // A copy would lose the history that a gradient needs.
      if (!IsPlainMemory(tensor) || tensor.requires_grad()) return;
      const int64_t size = tensor.element_size(), begin = tensor.numel() == 0 ? 0 : tensor.storage_offset() * size;
      const int64_t end = begin + at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(), size);
      Extent& extent =
          extents.try_emplace(tensor.storage().unsafeGetStorageImpl(), Extent{tensor, begin, end, size}).first->second;
      if (begin == end) return;
      const int64_t first = extent.begin == extent.end ? begin : std::min(extent.begin, begin);
      extent = {tensor, first, std::max(extent.end, end), std::max(extent.alignment, size)};
    });
  }
  std::erase_if(extents, [](const auto& entry) {
    return std::cmp_equal(entry.second.end - entry.second.begin, entry.second.user.storage().nbytes());
  });
  if (extents.empty()) return;
  const Writes none;
  StateCopier copier(none);
  copier.copies_only_known = true;
  for (const auto& [storage, extent] : extents) copier.CopyExtent(extent);
  values = c10::fmap(values, [&](const IValue& value) { return copier.Copy(value); });
}

void ForEachTensorIn(const IValue& value, c10::function_ref<void(const at::Tensor&)> visit) {
  value.visit([&](const IValue& part) {
    if (part.isTensor() && part.toTensor().defined()) visit(part.toTensor());
    return part.isCustomClass();
  });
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
