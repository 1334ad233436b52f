// A graph compiled to register instructions that run for several requests at once. See docs/internals/batching.md.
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

// One block of the graph. All the numbers are register indices.
struct Routine {
  std::vector<uint32_t> inputs;
  std::vector<Instruction> instructions;
  std::vector<uint32_t> outputs;
  // Registers that the block defines and returns. They are freed after being passed to the enclosing block.
  std::vector<uint32_t> frees;
};

struct Instruction {
  enum Kind { kOperator, kIf, kLoop, kGetAttribute, kSetAttribute };

  struct Input {
    uint32_t index;
    bool is_constant;
    // The value's memory may be written or inspected, so a copy must not replace the value.
    bool is_private;
  };

  Kind kind = kOperator;
  const Node* node = nullptr;
  std::vector<Input> inputs;
  std::vector<uint32_t> outputs;
  // The registers whose last use is this instruction.
  std::vector<uint32_t> frees;
  std::vector<Routine> blocks;
  // For kGetAttribute and kSetAttribute, the attribute's slot in its module.
  size_t slot = 0;

  // The remaining fields are for kOperator.
  torch::jit::Operation run = nullptr;
  Rule rule;
  // The reason to report for running apart, when the operator has no rule.
  Way reason = Way::kNoRule;
  // The operator has no side effects, and its results depend only on its arguments.
  bool is_pure = false;
  // The results' memory may be written or inspected, so each request needs its own results.
  bool is_private = false;
  // The indices of the arguments that the operator writes.
  std::vector<size_t> writes;
  // The operator's index in the Tally. Only operators that compute tensors have one.
  std::optional<size_t> site;
  std::unique_ptr<LayoutCache> layouts;
};

struct GroupCode {
  // The graph must outlive the code. `writes` are those of the whole model.
  GroupCode(const GraphPtr& graph, const ModuleTree& tree, const Writes& writes, c10::Device device);

  // Why the graph cannot run in lockstep, as a phrase that follows the word "it".
  std::optional<std::string> obstacle;
  Routine main;
  size_t register_count = 0;
  std::vector<Register> constants;
  std::vector<Tally::Site> sites;
  // The attributes that the graph mutates in place. Each request must supply its own copy of them.
  Locations changed_in_place;
  // An operator can observe an argument's storage or offset, so each request's arguments need their own storage.
  bool exposes_arguments = false;
  // The graph calls no opaque or third-party code, so several threads may walk the graph at once.
  bool is_thread_safe = true;
};

}  // namespace ltn
