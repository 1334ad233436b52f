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

// A place whose contents outlive a call: an attribute of one module, or a constant of a graph. A trace turns each
// tensor that is neither a parameter nor a buffer into a constant, and may still write to that constant.
struct Location {
  ModuleId module = nullptr;
  std::string attribute;
  // Set only if `module` is null.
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

// A snapshot of a model's modules at load. Analyses use it instead of the modules, which a running call may be writing.
class ModuleTree {
 public:
  explicit ModuleTree(const torch::jit::Module& module);

  const ObjectPtr& root() const { return root_; }

  // The submodule that an attribute held, or null.
  ModuleId Child(ModuleId module, const std::string& name) const;

  // The locations that shared a container or tensor memory with `location` at load, including `location` itself.
  Locations SharingWith(const Location& location) const;

  // The location's dotted path, as in "encoder.cache".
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
