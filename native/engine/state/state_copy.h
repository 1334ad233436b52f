#pragma once

#include <c10/util/FunctionRef.h>

#include <map>
#include <vector>

#include "engine/ir/writes.h"

namespace ltn {

// A copy of everything that a model's methods write, which shares the model's weights.
struct StateCopy {
  ObjectPtr root;
  // The copy of each graph constant that is written.
  std::map<Location, c10::IValue> constants;
  // The copy of each module.
  std::map<ModuleId, ObjectPtr> modules;

  // Swaps `value` with this copy's value for a location of the original model.
  void Swap(const Location& location, c10::IValue& value);
};

// Makes deep copies. Values that shared memory with each other still do.
std::vector<c10::IValue> CopyValues(const std::vector<c10::IValue>& values);

// Replaces the values at the indices for which `is_changed` holds by deep copies. The other values are not copied, but
// any part that they shared with a copied value is redirected to the copy.
void CopyChangedValues(std::vector<c10::IValue>& values, c10::function_ref<bool(size_t)> is_changed);

// Replaces tensors that use only part of a storage by a copy of that part, so that they keep no unused memory alive,
// such as another request's. Tensors that shared memory with each other still do.
void TrimStorages(std::vector<c10::IValue>& values);

// Visits tensors at any depth, except inside objects of C++ classes.
void ForEachTensorIn(const c10::IValue& value, c10::function_ref<void(const at::Tensor&)> visit);

// Copies the modules, and the values that `writes` mutates in place. Tensors that shared memory still do.
StateCopy CopyState(const ObjectPtr& root, const Writes& writes);

// Turns each constant that `writes` mutates into an extra input of the graph, and returns them in input order.
std::vector<Location> LiftWrittenConstants(Graph& graph, const Writes& writes);

}  // namespace ltn
