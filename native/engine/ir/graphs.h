// Small queries on graphs and modules, shared by the analyses and the passes.
#pragma once

#include <torch/csrc/jit/ir/constants.h>
#include <torch/csrc/jit/runtime/operator.h>

#include <algorithm>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/base/torch.h"

namespace ltn {

using GraphPtr = std::shared_ptr<torch::jit::Graph>;
using ObjectPtr = c10::intrusive_ptr<c10::ivalue::Object>;
using torch::jit::Block;
using torch::jit::Graph;
using torch::jit::Node;
using torch::jit::Value;
namespace prim = c10::prim;
namespace aten = c10::aten;
namespace attr = c10::attr;

inline void CollectNodes(Block* block, std::vector<Node*>& nodes) {
  for (Node* node : block->nodes()) {
    nodes.push_back(node);
    for (Block* inner : node->blocks()) CollectNodes(inner, nodes);
  }
}

// All nodes in program order, including those of nested blocks. The list is a copy, so the caller may edit the graph.
inline std::vector<Node*> AllNodes(Graph& graph) {
  std::vector<Node*> nodes;
  CollectNodes(graph.block(), nodes);
  return nodes;
}

// Calls visit(graph) for a graph and, recursively, for the subgraphs of its forks.
template <class Visit>
void ForEachGraph(const GraphPtr& graph, const Visit& visit) {
  visit(graph);
  for (Node* node : AllNodes(*graph)) {
    if (node->hasAttribute(attr::Subgraph)) ForEachGraph(node->g(attr::Subgraph), visit);
  }
}

// Whether a node lies in this block, or in a block of this node, at any depth.
inline bool IsInside(const Node* node, const Block* outer) {
  const Node* parent = node->owningBlock()->owningNode();
  return node->owningBlock() == outer || (parent != nullptr && IsInside(parent, outer));
}

inline bool IsInside(const Node* node, const Node* outer) {
  const Node* parent = node->owningBlock()->owningNode();
  return parent != nullptr && (parent == outer || IsInside(parent, outer));
}

// Whether the node is one of these operators, named without their namespace.
inline bool Is(const Node* node, std::initializer_list<std::string_view> names) {
  return std::find(names.begin(), names.end(), std::string_view(node->kind().toUnqualString())) != names.end();
}

template <class Matches>
bool AnyNode(Graph& graph, const Matches& matches) {
  const std::vector<Node*> nodes = AllNodes(graph);
  return std::any_of(nodes.begin(), nodes.end(), matches);
}

inline std::vector<Node*> NodesOf(Graph& graph, std::initializer_list<std::string_view> aten_names) {
  std::vector<Node*> nodes = AllNodes(graph);
  std::erase_if(nodes, [&](const Node* node) { return !node->kind().is_aten() || !Is(node, aten_names); });
  return nodes;
}

inline bool IsModule(const Value* value) { return value->type()->is_module(); }

inline bool IsTensor(const Value* value) { return value->type()->kind() == c10::TypeKind::TensorType; }

inline bool IsNone(const Value* value) { return value->type()->kind() == c10::TypeKind::NoneType; }

// Whether the node is `a is b` or `a is not b`, where neither operand is None.
inline bool ComparesIdentity(const Node* node) {
  return Is(node, {"__is__", "__isnot__"}) && !IsNone(node->input(0)) && !IsNone(node->input(1));
}

inline bool IsConstant(const Value* value, bool expected) {
  return torch::jit::constant_as<bool>(value) == std::optional(expected);
}

inline std::optional<at::Tensor> ConstantTensor(const Value* value) {
  const auto constant = torch::jit::toIValue(value);
  if (!constant || !constant->isTensor() || !constant->toTensor().defined()) return std::nullopt;
  return constant->toTensor();
}

// The value of a constant, or the current value of an attribute below `root`. Empty for any other value.
inline std::optional<c10::IValue> StoredValue(const Value* value, const ObjectPtr& root) {
  if (value->type() == root->type()) return root;
  const Node* node = value->node();
  if (node->kind() != prim::GetAttr) return torch::jit::toIValue(value);
  const auto owner = StoredValue(node->input(), root);
  if (!owner || !owner->isObject()) return std::nullopt;
  return owner->toObjectRef().getAttr(node->s(attr::name));
}

// The node that uses a value, if there is exactly one use.
inline Node* SoleUser(const Value* value) { return value->uses().size() == 1 ? value->uses()[0].user : nullptr; }

// The input that the operator's schema gives this name, or null.
inline Value* InputNamed(const Node* node, std::string_view name) {
  const c10::FunctionSchema* schema = node->maybeSchema();
  const auto index = schema != nullptr ? schema->argumentIndexWithName(name) : std::nullopt;
  return index ? const_cast<Node*>(node)->input(*index) : nullptr;
}

// Inserts a constant that shares the value's memory, or returns null if that is impossible. Tensors are detached,
// because a constant must not require a gradient, and because PackedOriginals counts the tensors that use a storage.
inline Value* InsertSharedConstant(Graph& graph, const c10::IValue& value) {
  const bool detaches = value.isTensor() && value.toTensor().defined() &&
                        (value.toTensor().requires_grad() || value.toTensor().dim() > 0);
  if (value.isTensorList()) {
    c10::List<at::Tensor> items;
    for (const at::Tensor& item : value.toTensorVector()) items.push_back(item.defined() ? item.detach() : item);
    return torch::jit::tryInsertConstant(graph, items).value_or(nullptr);
  }
  return torch::jit::tryInsertConstant(graph, detaches ? value.toTensor().detach() : value).value_or(nullptr);
}

inline bool Raises(Block* block) {
  return std::any_of(block->nodes().begin(), block->nodes().end(),
                     [](Node* node) { return node->kind() == prim::RaiseException; });
}

// Calls flow(from, to) for each value that an If or a Loop passes along.
template <class Flow>
void ForEachPassedValue(Node* node, const Flow& flow) {
  const bool loop = node->kind() == prim::Loop;
  for (Block* block : node->blocks()) {
    for (size_t index = 0; index < node->outputs().size(); ++index) {
      // A loop's block has a counter before its inputs and a condition before its outputs.
      Value* produced = block->outputs()[index + loop];
      flow(produced, node->output(index));
      if (!loop) continue;
      flow(produced, block->inputs()[index + 1]);
      flow(node->input(index + 2), block->inputs()[index + 1]);
      flow(node->input(index + 2), node->output(index));
    }
  }
}

// Calls visit(module) for a module and all its descendants.
template <class Visit>
void ForEachModule(const ObjectPtr& module, const Visit& visit) {
  visit(module);
  for (const c10::IValue& slot : module->slots()) {
    if (slot.isModule()) ForEachModule(slot.toObject(), visit);
  }
}

// Every graph in the module's file, as compiled and not inlined.
inline std::vector<GraphPtr> AllGraphs(const torch::jit::Module& module) {
  std::vector<GraphPtr> graphs;
  for (torch::jit::Function* function : module._ivalue()->compilation_unit()->get_functions()) {
    if (auto* compiled = torch::jit::tryToGraphFunction(*function)) {
      ForEachGraph(compiled->graph(), [&](const GraphPtr& graph) { graphs.push_back(graph); });
    }
  }
  return graphs;
}

}  // namespace ltn
