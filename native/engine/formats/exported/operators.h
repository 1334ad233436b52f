// Calls of ATen's operators and of custom ones.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/formats/exported/emitter.h"

namespace ltn {

struct OperatorCall {
  const c10::FunctionSchema* schema;
  // By the schema's positions. A node leaves out those that have their defaults.
  std::vector<std::optional<Operand>> operands;
};

// The overload that a target such as "torch.ops.aten.add.Tensor" names.
const c10::FunctionSchema& FindOperator(const std::string& target);

// Adds a node that is sure to run that overload, or one that gives the same, and returns its results.
std::vector<Value*> EmitOperator(Emitter& emitter, OperatorCall call, c10::Device device, Json where);

}  // namespace ltn
