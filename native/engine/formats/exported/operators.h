// Calls of ATen's operators and of custom ones.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/formats/exported/emitter.h"

namespace ltn {

struct OperatorCall {
  const c10::FunctionSchema* schema;
  // In the order of the schema's arguments. An argument that the node leaves at its default is nullopt.
  std::vector<std::optional<Operand>> operands;
};

// The overload that a target such as "torch.ops.aten.add.Tensor" names.
const c10::FunctionSchema& FindOperator(const std::string& target);

// Adds a node that runs exactly this overload or an equivalent one, and returns its results.
std::vector<Value*> EmitOperator(Emitter& emitter, OperatorCall call, c10::Device device, Json where);

}  // namespace ltn
