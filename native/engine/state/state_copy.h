#pragma once

#include <map>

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

// Copies the modules, and what `writes` changes in place. Tensors that shared memory still do.
StateCopy CopyState(const ObjectPtr& root, const Writes& writes);

// Makes each constant that `writes` changes a further input of the graph, and lists them in the order of the inputs.
std::vector<Location> LiftWrittenConstants(Graph& graph, const Writes& writes);

}  // namespace ltn
