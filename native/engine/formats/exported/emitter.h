#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "engine/formats/exported/json.h"
#include "engine/ir/graphs.h"

namespace ltn {

// An argument of a node, before it is known what type the operator wants. It is one value, or else a list.
struct Operand {
  Value* value = nullptr;
  std::vector<Value*> items;
};

// Adds nodes to a graph at its insertion point, and keeps their types true. The interpreter trusts those types, so
// none is taken from the file unchecked.
class Emitter {
 public:
  explicit Emitter(Graph& graph) : graph_(graph) {}

  Graph& graph() { return graph_; }

  // Equal constants are one value, at the start of the graph.
  Value* Constant(const c10::IValue& value);

  // The operand as a value of this type, converted as Python would convert it. Null if it cannot be one.
  // `repeats` is the N of a schema's `int[N]`, for which one number may stand.
  Value* Fit(const Operand& operand, const c10::TypePtr& type, std::optional<int32_t> repeats = std::nullopt);

  // A function of kernels/numbers.h, whose result has this type.
  Value* Number(std::string_view function, Value* a, Value* b, const c10::TypePtr& type);

  // What `if value:` tests. Null for anything but a number or a tensor.
  Value* Truth(Value* value);

  void RaiseUnless(Value* condition, const std::string& message);

  // Until the next call, nodes point at the innermost frame of this Python traceback, so that errors show that line.
  void SetSource(const std::optional<Json>& traceback);
  Node* Insert(Node* node);
  Value* Call(c10::Symbol kind, const std::vector<torch::jit::NamedValue>& arguments);

 private:
  Value* FitOne(Value* value, const c10::TypePtr& type);
  Value* ListOf(const std::vector<Value*>& items, const c10::TypePtr& element);

  Graph& graph_;
  std::map<std::pair<c10::TypeKind, int64_t>, Value*> constants_;
  std::unordered_map<std::string, torch::jit::SourceRange> sources_;
  torch::jit::SourceRange source_;
};

bool IsNumber(const Value* value);

}  // namespace ltn
