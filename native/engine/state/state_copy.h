#pragma once

#include <c10/util/FunctionRef.h>

#include <map>
#include <vector>

#include "engine/ir/writes.h"

namespace ltn {

// A second set of all that a model's methods write, over the same weights.
struct StateCopy {
  ObjectPtr root;
  // In the place of each graph constant that is written.
  std::map<Location, c10::IValue> constants;
  // The copy of each module.
  std::map<ModuleId, ObjectPtr> modules;

  // Swaps a value with what stands here for a location of the original.
  void Swap(const Location& location, c10::IValue& value);
};

// Deep copies. What shared memory among them still does.
std::vector<c10::IValue> CopyValues(const std::vector<c10::IValue>& values);

// Replaces the values at the positions that `is_changed` by deep copies. The others stay as they are, but for the parts
// that they share with those, which they then share with the copies.
void CopyChangedValues(std::vector<c10::IValue>& values, c10::function_ref<bool(size_t)> is_changed);

// Gives the tensors that use only part of a storage a copy of that part, so that they keep no more memory alive than
// they need, and none of another request's. What shared memory among them still does.
void TrimStorages(std::vector<c10::IValue>& values);

// At any depth, but not inside an object of a C++ class.
void ForEachTensorIn(const c10::IValue& value, c10::function_ref<void(const at::Tensor&)> visit);

// Copies the modules, and what `writes` changes in place. Tensors that shared memory still do.
StateCopy CopyState(const ObjectPtr& root, const Writes& writes);

// Makes each constant that `writes` changes a further input of the graph, and lists them in the order of the inputs.
std::vector<Location> LiftWrittenConstants(Graph& graph, const Writes& writes);

}  // namespace ltn
