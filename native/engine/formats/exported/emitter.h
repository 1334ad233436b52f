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

// An argument of a node, before it is converted to the operator's type. It is the list `items` if `value` is null.
struct Operand {
  Value* value = nullptr;
  std::vector<Value*> items;
};

// Adds nodes at a graph's insertion point, and gives their values correct types. The interpreter trusts those types, so
// no type is taken from the file unchecked.
class Emitter {
 public:
  explicit Emitter(Graph& graph) : graph_(graph) {}

  Graph& graph() { return graph_; }

  // Equal constants are one value, at the start of the graph.
  Value* Constant(const c10::IValue& value);

  // Converts the operand to this type, as Python would. Returns null if that is impossible. `repeats` is the N of a
  // schema's `int[N]`, where one number may stand for the whole list.
  Value* Fit(const Operand& operand, const c10::TypePtr& type, std::optional<int32_t> repeats = std::nullopt);

  // Calls a function of kernels/numbers.h, whose result has this type.
  Value* Number(std::string_view function, Value* a, Value* b, const c10::TypePtr& type);

  // The condition that `if value:` tests in Python. Returns null unless the value is a number or a tensor.
  Value* Truth(Value* value);

  void RaiseUnless(Value* condition, const std::string& message);

  // Attributes the nodes that follow to the innermost frame of this Python traceback, so that errors show that line.
  void SetSource(const std::optional<Json>& traceback);
  // While the result lives, new nodes belong to the module that a node's `nn_module_stack` ends with.
  torch::jit::WithCurrentScope InModule(const std::optional<Json>& stack);
  Node* Insert(Node* node);
  Value* Call(c10::Symbol kind, const std::vector<torch::jit::NamedValue>& arguments);

 private:
  Value* FitOne(Value* value, const c10::TypePtr& type);
  Value* ListOf(const std::vector<Value*>& items, const c10::TypePtr& element);

  Graph& graph_;
  std::map<std::pair<c10::TypeKind, int64_t>, Value*> constants_;
  std::unordered_map<std::string, torch::jit::SourceRange> sources_;
  std::map<std::string, torch::jit::ScopePtr> scopes_;
  torch::jit::SourceRange source_;
};

bool IsNumber(const Value* value);

}  // namespace ltn
