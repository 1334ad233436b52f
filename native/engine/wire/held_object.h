#pragma once

#include <string>

#include "engine/wire/tape.h"

namespace ltn {

// A class instance that a model returned. It is a private copy, so its methods run outside the model's strand.
class HeldObject : public Resource {
 public:
  HeldObject(const c10::IValue& original, c10::Device device);

  int64_t Bytes() const override { return bytes_; }
  std::string ClassName() const;
  c10::IValue MethodNames() const;
  c10::IValue Fields() const;

  Packet DescribeMethod(const std::string& name) const;
  // Returns the pair [result, fields], because the method may have changed the fields.
  Packet Call(const std::string& name, const Packet& arguments) const;

  // Keeps the class's code alive after its model is disposed.
  const std::shared_ptr<torch::jit::CompilationUnit> unit;
  const c10::IValue object;
  const c10::Device device;

 private:
  int64_t bytes_ = 0;
};

}  // namespace ltn
