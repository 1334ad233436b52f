// Calls of single ATen operators, for `ops`. lib/ops chooses the overload, and says which are offered at all.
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
  // The schema's, but a number may stand for a tensor.
  std::vector<c10::Argument> parameters_;
};

// The form of NativeOverload[] in lib/bridge/descriptions.ts, for a name such as "add". It leaves out overloads that
// write to an argument.
Packet DescribeOverloads(const std::string& name);

std::vector<std::string> ListAtenOperators();

}  // namespace ltn
