// A graph made ready to be walked for several requests at once. docs/internals/batching.md has the whole picture.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "engine/ir/writes.h"
#include "engine/lockstep/layouts.h"
#include "engine/lockstep/rules/rule.h"
#include "engine/lockstep/tally.h"
#include "engine/lockstep/values/group_value.h"

namespace ltn {

struct Instruction;

// One block of the graph. The numbers are those of registers.
struct Routine {
  std::vector<uint32_t> inputs;
  std::vector<Instruction> instructions;
  std::vector<uint32_t> outputs;
  // The outputs that this block makes, which are freed once they have been handed on.
  std::vector<uint32_t> frees;
};

struct Instruction {
  enum Kind { kOperator, kIf, kLoop, kGetAttribute, kSetAttribute };

  struct Input {
    uint32_t index;
    bool is_constant;
    // Something may write its memory, so no copy can stand for it.
    bool is_private;
  };

  Kind kind = kOperator;
  const Node* node = nullptr;
  std::vector<Input> inputs;
  std::vector<uint32_t> outputs;
  // The registers that nothing reads afterwards.
  std::vector<uint32_t> frees;
  std::vector<Routine> blocks;
  // For an attribute of a module.
  size_t slot = 0;

  // The rest is for an operator.
  torch::jit::Operation run = nullptr;
  Rule rule;
  // Why it runs apart, where it has no rule.
  Way reason = Way::kNoRule;
  // It has no effect but its results, and those depend on its arguments alone.
  bool is_pure = false;
  // Something may write its results, so each request needs its own.
  bool is_private = false;
  // The positions of the arguments that it writes.
  std::vector<size_t> writes;
  // Its place in the tally, if it computes tensors.
  std::optional<size_t> site;
  std::unique_ptr<LayoutCache> layouts;
};

struct GroupCode {
  // The graph must outlive the code. `writes` are those of the whole model.
  GroupCode(const GraphPtr& graph, const ModuleTree& tree, const Writes& writes, c10::Device device);

  // Why the graph cannot be walked for a group, worded to follow "it".
  std::optional<std::string> obstacle;
  Routine main;
  size_t register_count = 0;
  std::vector<Register> constants;
  std::vector<Tally::Site> sites;
  // The attributes whose contents it changes in place. Each request must bring its own copy of these.
  Locations changed_in_place;
  // Some operator can tell where an argument lies in its storage, so each needs a storage of its own.
  bool exposes_arguments = false;
  // It runs no code of unknown origin, so two threads may walk it at once.
  bool is_thread_safe = true;
};

}  // namespace ltn
