#include "engine/formats/exported/emitter.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "engine/kernels/numbers.h"
#include "engine/kernels/registry.h"

namespace ltn {
namespace {

using c10::IValue;
using c10::TypeKind;

// Parses one frame of a Python traceback: `File "model.py", line 12, in forward`, and then a line of code.
torch::jit::SourceRange ReadFrame(const std::string& frame) {
  const size_t quote = frame.find("\", line ");
  const size_t code = frame.find_first_not_of(" \n", frame.find('\n'));
  if (quote == frame.npos || code == frame.npos) return {};
  const std::string text = frame.substr(code, frame.find('\n', code) - code);
  const size_t line = std::strtoul(frame.c_str() + quote + 8, nullptr, 10);
  return {std::make_shared<torch::jit::Source>(text + "\n", frame.substr(0, quote), line), 0, text.size()};
}

}  // namespace

bool IsNumber(const Value* value) {
  return value->type()->kind() == TypeKind::BoolType || value->type()->isSubtypeOf(*c10::NumberType::get());
}

Value* Emitter::Constant(const IValue& value) {
  const torch::jit::WithInsertPoint at_start(*graph_.nodes().begin());
  if (!value.isNone() && !value.isInt() && !value.isBool() && !value.isDouble()) return graph_.insertConstant(value);
  // Floats are keyed by their bits, so that 0.0 and -0.0 stay distinct.
  const int64_t bits = value.isDouble() ? std::bit_cast<int64_t>(value.toDouble())
                       : value.isNone() ? 0
                                        : value.toScalar().toLong();
  Value*& constant = constants_[{value.type()->kind(), bits}];
  if (constant == nullptr) constant = graph_.insertConstant(value);
  return constant;
}

Node* Emitter::Insert(Node* node) { return graph_.insertNode(node)->setSourceRange(source_); }

Value* Emitter::Call(c10::Symbol kind, const std::vector<torch::jit::NamedValue>& arguments) {
  return graph_.insert(kind, arguments, {}, source_);
}

void Emitter::SetSource(const std::optional<Json>& traceback) {
  const std::string text = traceback ? traceback->Text() : "";
  const size_t start = text.rfind("File \"");
  const auto [known, is_new] = sources_.try_emplace(start == text.npos ? "" : text.substr(start + 6));
  if (is_new) known->second = ReadFrame(known->first);
  source_ = known->second;
}

// The stack reads "key,path,class;key,path,class", with the innermost module last.
torch::jit::WithCurrentScope Emitter::InModule(const std::optional<Json>& stack) {
  const std::string text = stack ? stack->Text() : "";
  const size_t end = text.rfind(','), start = end == text.npos || end == 0 ? text.npos : text.rfind(',', end - 1);
  const std::string path = start == text.npos ? "" : text.substr(start + 1, end - start - 1);
  torch::jit::ScopePtr& scope = scopes_[path];
  if (!scope) scope = c10::make_intrusive<torch::jit::Scope>();
  if (!path.empty() && scope->isRoot()) scope = scope->push(c10::Symbol::scope(path));
  return {graph_, scope};
}

Value* Emitter::Number(std::string_view function, Value* a, Value* b, const c10::TypePtr& type) {
  const std::vector<Value*> inputs{Constant(FindNumberFunction(function)->code), a, b,
                                   Constant(static_cast<int64_t>(type->kind()))};
  return Insert(graph_.create(OwnOperator("number"), inputs))->output()->setType(type);
}

Value* Emitter::Truth(Value* value) {
  return IsTensor(value) ? Call(aten::Bool, {value}) : FitOne(value, c10::BoolType::get());
}

void Emitter::RaiseUnless(Value* condition, const std::string& message) {
  Node* branch = Insert(graph_.create(prim::If, {condition}, 0));
  branch->addBlock();
  const torch::jit::WithInsertPoint otherwise(branch->addBlock());
  Insert(graph_.create(prim::RaiseException, {Constant(message), Constant({})}, 0));
}

Value* Emitter::FitOne(Value* value, const c10::TypePtr& type) {
  if (value->type()->isSubtypeOf(*type)) return value;
  if (const auto optional = type->cast<c10::OptionalType>()) return FitOne(value, optional->getElementType());
  if (!IsNumber(value)) return nullptr;
  const auto constant = torch::jit::toIValue(value);
  switch (type->kind()) {
    case TypeKind::TensorType:
      return constant ? Constant(WrapNumber(*constant)) : Insert(graph_.create(OwnOperator("wrap"), {value}))->output();
    case TypeKind::FloatType:
      if (constant && constant->isInt()) return Constant(static_cast<double>(constant->toInt()));
      [[fallthrough]];
    // ATen accepts a boolean as a Scalar, but the interpreter's types do not, so the value is retyped by a node.
    case TypeKind::NumberType:
    case TypeKind::IntType:
    case TypeKind::BoolType:
      return Number("pos", value, value, type);
    default:
      return nullptr;
  }
}

Value* Emitter::ListOf(const std::vector<Value*>& items, const c10::TypePtr& element) {
  const auto is_constant = [](Value* item) { return item->node()->kind() == prim::Constant; };
  if (element->kind() != TypeKind::IntType || !std::ranges::all_of(items, is_constant)) {
    return Insert(graph_.createList(element, items))->output();
  }
  return Constant(c10::fmap(items, [](Value* item) { return *torch::jit::constant_as<int64_t>(item); }));
}

Value* Emitter::Fit(const Operand& operand, const c10::TypePtr& type, std::optional<int32_t> repeats) {
  if (Value* fitted = operand.value != nullptr ? FitOne(operand.value, type) : nullptr) return fitted;
  const auto optional = type->cast<c10::OptionalType>();
  const auto list = (optional ? optional->getElementType() : type)->cast<c10::ListType>();
  if (!list || (operand.value != nullptr && !repeats)) return nullptr;
  std::vector<Value*> items = operand.value != nullptr ? std::vector(*repeats, operand.value) : operand.items;
  for (Value*& item : items) {
    item = FitOne(item, list->getElementType());
    if (item == nullptr) return nullptr;
  }
  return ListOf(items, list->getElementType());
}

}  // namespace ltn
