#include "engine/ir/module_tree.h"

#include <string>

namespace ltn {

ModuleTree::ModuleTree(const torch::jit::Module& module) : root_(module._ivalue()) {
  AddModule(root_, "");
  for (const GraphPtr& graph : AllGraphs(module)) {
    for (Node* node : AllNodes(*graph)) {
      if (node->kind() != prim::Constant) continue;
      if (const auto tensor = ConstantTensor(node->output())) AddContents(ConstantAt(*tensor), *tensor);
    }
  }
}

void ModuleTree::AddModule(const ObjectPtr& module, const std::string& prefix) {
  if (!prefixes_.emplace(module.get(), prefix).second) return;
  modules_.push_back(module);
  for (size_t slot = 0; slot < module->slots().size(); ++slot) {
    const Location location = AttributeOf(module.get(), module->type()->getAttributeName(slot));
    const c10::IValue& value = module->getSlot(slot);
    if (value.isModule()) {
      children_[location] = &value.toObjectRef();
      AddModule(value.toObject(), prefix + location.attribute + ".");
    } else {
      AddContents(location, value);
    }
  }
}

void ModuleTree::AddContents(const Location& location, const c10::IValue& value) {
  value.visit([&](const c10::IValue& part) {
    const void* memory = nullptr;
    if (part.isList() || part.isGenericDict() || part.isObject()) memory = part.internalToPointer();
    if (part.isTensor() && part.toTensor().defined()) {
      const at::Tensor& tensor = part.toTensor();
      memory = tensor.has_storage() ? static_cast<const void*>(tensor.storage().unsafeGetStorageImpl())
                                    : tensor.unsafeGetTensorImpl();
    }
    if (memory != nullptr && holders_[memory].insert(location).second) memory_[location].push_back(memory);
    // Returning true skips the contents of `part`.
    return part.isCustomClass();
  });
}

ModuleId ModuleTree::Child(ModuleId module, const std::string& name) const {
  const auto found = children_.find(AttributeOf(module, name));
  return found == children_.end() ? nullptr : found->second;
}

Locations ModuleTree::SharingWith(const Location& location) const {
  Locations sharing{location};
  if (const auto found = memory_.find(location); found != memory_.end()) {
    for (const void* memory : found->second) sharing.insert(holders_.at(memory).begin(), holders_.at(memory).end());
  }
  return sharing;
}

std::string ModuleTree::NameOf(const Location& location) const {
  return location.module != nullptr ? prefixes_.at(location.module) + location.attribute : "a constant of its code";
}

}  // namespace ltn
