// How a program's arguments and results are nested. Its graph knows only their leaves.
#pragma once

#include <string>
#include <vector>

#include "engine/formats/exported/json.h"
#include "engine/ir/graphs.h"

namespace ltn {

struct CallTree {
  // A record has named fields, as a NamedTuple or a dataclass does. An absent field is one that was None.
  enum Kind { kLeaf, kAbsent, kSequence, kDict, kRecord };

  Kind kind = kLeaf;
  // Leaves are numbered in the order of the graph's inputs or outputs.
  size_t leaf = 0;
  std::string name;
  // Strings or integers, one for each child.
  std::vector<c10::IValue> steps;
  std::vector<CallTree> children;

  size_t CountLeaves() const;

  // A list has a fixed length, so its type is a tuple. A dict whose values differ in type becomes a NamedTuple.
  c10::TypePtr TypeWith(const std::vector<c10::TypePtr>& leaves) const;

  // Unpack adds the nodes that split a value of that type into its leaves. Build adds the nodes that do the reverse.
  void Unpack(Value* whole, const std::vector<c10::TypePtr>& types, std::vector<Value*>& leaves) const;
  Value* Build(Graph& graph, const std::vector<c10::TypePtr>& types, const std::vector<Value*>& leaves) const;

  // Returns a Tree, as lib/bridge/descriptions.ts declares it.
  c10::IValue Describe() const;
};

// A record whose fields are the parameters, positional ones first.
CallTree ReadParameterTree(Json graph_module);
CallTree ReadResultTree(Json graph_module);

}  // namespace ltn
