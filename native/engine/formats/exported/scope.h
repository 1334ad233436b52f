#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "engine/formats/exported/emitter.h"

namespace ltn {

// The names of one graph or subgraph, and the values that stand for them.
class Scope {
 public:
  Scope(Emitter& emitter, Json graph, c10::Device device);

  // Reads an Argument of the archive's schema. Any device but `meta` becomes the device that the model runs on.
  Operand Read(Json argument) const;
  Value* ReadOne(Json argument) const;
  // Returns the items of a list, or a single value as a list of one.
  std::vector<Value*> ReadAll(Json argument) const;

  // Binds the names in `arguments` to `values`, in order. A list argument takes one value for each of its names.
  void Bind(const std::vector<Json>& arguments, const std::vector<Value*>& values);
  // Binds one result of an operator, and unpacks the result first if it is a list.
  void BindResult(Json argument, Value* result);

  // The TensorMeta of the first tensor that an argument names, if there is one.
  std::optional<Json> MetaOf(Json argument) const;
  // The dtype that a tensor had when the graph was exported.
  std::optional<at::ScalarType> DTypeOf(const Value* value) const;

 private:
  Value* ReadItem(std::string_view kind, Json content) const;
  Value* Named(Json name) const;
  void BindOne(std::string_view kind, Json content, Value* value);

  Emitter& emitter_;
  const Json graph_;
  const c10::Device device_;
  std::unordered_map<std::string, Json> metas_;
  std::unordered_map<std::string, Value*> values_;
  std::unordered_map<const Value*, Json> value_metas_;
};

// The type of the tensor, number or constant that an argument names.
c10::TypePtr DeclaredType(Json argument);

}  // namespace ltn
