#pragma once

#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "engine/script/graphs.h"

namespace ltn {

// An attribute of every module of one class.
using Location = std::pair<const c10::ClassType*, std::string>;
using Locations = std::set<Location>;

// For a GetAttr or SetAttr node.
Location LocationOf(const Node* access);

// Adds `more` to `into`, and says whether that changed it.
bool Merge(Locations& into, const Locations& more);

// The inputs that a node changes in place.
std::vector<Value*> MutatedInputs(Node* node);

// Which attributes of the module each value of some inlined graphs may share memory with.
class Aliases {
 public:
  explicit Aliases(const std::vector<GraphPtr>& graphs);

  // The attributes that change when this value is changed in place.
  Locations ChangedThrough(const Value* value) const;

  // The values that this one is a view or a part of.
  const std::set<Value*>& Bases(const Value* value) const;

 private:
  struct Reach {
    // The value is the attribute, or a part or view of it.
    Locations is;
    // The value is some other container, with the attribute or a part of it inside.
    Locations holds;
    std::set<Value*> bases;
  };

  void Visit(Node* node);
  void VisitOperator(Node* node);
  void Same(Value* from, Value* to);
  void Extract(Value* container, Value* part);
  void Insert(Value* part, Value* container);
  void Add(Locations& into, const Locations& more) { changed_ |= Merge(into, more); }

  std::unordered_map<const Value*, Reach> values_;
  // What has been assigned to, or put inside, each attribute.
  std::map<Location, Reach> stored_;
  bool changed_ = true;
};

bool ExtractsPart(const Node* node);

// Calls flow(from, to) for each value that an If or a Loop passes along.
template <class Flow>
void ForEachPassedValue(Node* node, const Flow& flow) {
  const bool loop = node->kind() == prim::Loop;
  for (Block* block : node->blocks()) {
    for (size_t index = 0; index < node->outputs().size(); ++index) {
      // A loop's block has a counter before its inputs and a condition before its outputs.
      Value* produced = block->outputs()[index + loop];
      flow(produced, node->output(index));
      if (!loop) continue;
      flow(produced, block->inputs()[index + 1]);
      flow(node->input(index + 2), block->inputs()[index + 1]);
      flow(node->input(index + 2), node->output(index));
    }
  }
}

}  // namespace ltn
