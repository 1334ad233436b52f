#pragma once

#include <map>
#include <set>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "engine/ir/graphs.h"

namespace ltn {

using ModuleId = const c10::ivalue::Object*;

// A place whose contents outlive a call: an attribute of one module, or a constant of a graph. A trace makes a
// constant of each tensor that is neither a parameter nor a buffer, and may still write to it.
struct Location {
  ModuleId module = nullptr;
  std::string attribute;
  // Only without a module.
  c10::IValue constant;

  auto Key() const {
    return std::tuple<const void*, const std::string&>(module ? module : constant.internalToPointer(), attribute);
  }
  bool operator==(const Location& other) const { return Key() == other.Key(); }
  bool operator<(const Location& other) const { return Key() < other.Key(); }
};
using Locations = std::set<Location>;

inline Location AttributeOf(ModuleId module, const std::string& name) { return {module, name, {}}; }
inline Location ConstantAt(const c10::IValue& value) { return {nullptr, {}, value}; }

// A model's modules as they were loaded. Analyses ask this and not the modules, which a running call may be writing.
class ModuleTree {
 public:
  explicit ModuleTree(const torch::jit::Module& module);

  const ObjectPtr& root() const { return root_; }

  // The submodule that an attribute held, or null.
  ModuleId Child(ModuleId module, const std::string& name) const;

  // The locations that held the same list or the same tensor memory as this one, itself included.
  Locations SharingWith(const Location& location) const;

  // As in "encoder.cache".
  std::string NameOf(const Location& location) const;

 private:
  void AddModule(const ObjectPtr& module, const std::string& prefix);
  void AddContents(const Location& location, const c10::IValue& value);

  const ObjectPtr root_;
  // Holding the modules keeps their addresses valid even if a call replaces one.
  std::vector<ObjectPtr> modules_;
  std::unordered_map<ModuleId, std::string> prefixes_;
  std::map<Location, ModuleId> children_;
  std::map<Location, std::vector<const void*>> memory_;
  std::unordered_map<const void*, Locations> holders_;
};

}  // namespace ltn
