// Calls of single ATen operators, for `ops`. lib/ops decides which operators are offered, and chooses the overload.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <string>
#include <vector>

#include "engine/wire/tape.h"

namespace ltn {

class HeldOperator : public Resource {
 public:
  explicit HeldOperator(c10::OperatorHandle handle);

  // Large arguments may be JavaScript's own memory, which is never written.
  Packet Call(const Packet& arguments, c10::Device device) const;

 private:
  const c10::OperatorHandle handle_;
  // The schema's parameters, with Tensor widened to Any so that a number may stand for a tensor.
  std::vector<c10::Argument> parameters_;
};

// Returns NativeOverload[] of lib/bridge/descriptions.ts, for a name such as "add". Overloads that write to an argument
// are left out.
Packet DescribeOverloads(const std::string& name);

std::vector<std::string> ListAtenOperators();

}  // namespace ltn
