#include "engine/formats/exported/scope.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "engine/formats/exported/refusals.h"
#include "engine/formats/exported/tensor_meta.h"

namespace ltn {
namespace {

// "as_ints" is a list of "as_int", and so on.
std::optional<std::string> ItemKindOf(const std::string& kind) {
  if (!kind.ends_with('s') || kind == "as_nested_tensors" || kind.ends_with("_lists")) return std::nullopt;
  return kind.substr(0, kind.size() - 1);
}

// Null for a kind that is neither a tensor nor a plain value.
c10::TypePtr TypeOfKind(std::string_view kind) {
  if (kind == "as_tensor") return c10::TensorType::get();
  if (kind == "as_int" || kind == "as_sym_int") return c10::IntType::get();
  if (kind == "as_float" || kind == "as_sym_float") return c10::FloatType::get();
  if (kind == "as_bool" || kind == "as_sym_bool") return c10::BoolType::get();
  if (kind == "as_string") return c10::StringType::get();
  if (kind == "as_none") return c10::NoneType::get();
  return nullptr;
}

Failure UnknownKind(std::string_view kind) {
  if (kind != "as_custom_obj")
    return Unsupported(c10::str("it has an argument of a kind that is not read, ", kind, "."));
  return Unsupported(
      "it holds a pickled object of a custom class, which is not read. Script or trace the model instead.");
}

}  // namespace

c10::TypePtr DeclaredType(Json argument) {
  const std::string kind = argument.Choice().first;
  if (c10::TypePtr type = TypeOfKind(kind)) return type;
  throw UnknownKind(kind);
}

Scope::Scope(Emitter& emitter, Json graph, c10::Device device) : emitter_(emitter), graph_(graph), device_(device) {
  for (auto& [name, meta] : graph["tensor_values"].Members()) metas_.emplace(std::move(name), meta);
}

Value* Scope::Named(Json name) const {
  const auto found = values_.find(name.Text());
  if (found == values_.end()) name.Fail(name.Text() + " is used before it is made");
  return found->second;
}

Value* Scope::ReadItem(std::string_view kind, Json content) const {
  // A list that mixes tensors and sizes is written as one of tensors, so a value's type is never taken from its kind.
  if (kind == "as_tensor") return Named(content["name"]);
  if (kind == "as_name") return Named(content);
  if (kind.starts_with("as_sym_") || kind == "as_optional_tensor") {
    const auto [inner_kind, inner] = content.Choice();
    return ReadItem(inner_kind, inner);
  }
  if (kind == "as_none") return emitter_.Constant({});
  if (kind == "as_int") return emitter_.Constant(content.Int());
  if (kind == "as_float") return emitter_.Constant(content.Number());
  if (kind == "as_bool") return emitter_.Constant(content.Flag());
  if (kind == "as_string") return emitter_.Constant(content.Text());
  if (kind == "as_scalar_type") return emitter_.Constant(ReadDType(content));
  if (kind == "as_layout") return emitter_.Constant(ReadLayout(content));
  if (kind == "as_memory_format") return emitter_.Constant(ReadMemoryFormat(content));
  if (kind == "as_device") return emitter_.Constant(content["type"].Text() == "meta" ? at::kMeta : device_);
  if (kind == "as_complex") {
    return emitter_.Constant(c10::complex<double>(content["real"].Number(), content["imag"].Number()));
  }
  throw UnknownKind(kind);
}

Operand Scope::Read(Json argument) const {
  const auto [kind, content] = argument.Choice();
  const auto item_kind = ItemKindOf(kind);
  if (!item_kind) return {ReadItem(kind, content), {}};
  return {nullptr, c10::fmap(content.Items(), [&](Json item) { return ReadItem(*item_kind, item); })};
}

Value* Scope::ReadOne(Json argument) const {
  if (Value* value = Read(argument).value) return value;
  argument.Fail("expected one value, not a list");
}

std::vector<Value*> Scope::ReadAll(Json argument) const {
  Operand operand = Read(argument);
  return operand.value != nullptr ? std::vector{operand.value} : std::move(operand.items);
}

void Scope::BindOne(std::string_view kind, Json content, Value* value) {
  const bool is_tensor = kind == "as_tensor";
  // An argument without a name is a constant, which each of its users repeats, or a result that nothing uses.
  const auto name = is_tensor ? content["name"] : kind.starts_with("as_sym_") ? content.Find("as_name") : std::nullopt;
  if (!name) return;
  const c10::TypePtr type = TypeOfKind(kind);
  if (!type) throw UnknownKind(kind);
  if (value->type()->kind() == c10::TypeKind::OptionalType) value = emitter_.Call(aten::_unwrap_optional, {value});
  value = is_tensor && !IsTensor(value) ? nullptr : emitter_.Fit({value, {}}, type);
  if (value == nullptr) name->Fail(name->Text() + " is not a " + type->repr_str());
  if (!values_.emplace(name->Text(), value).second) name->Fail(name->Text() + " is made twice");
  if (const auto meta = metas_.find(name->Text()); meta != metas_.end()) value_metas_.emplace(value, meta->second);
}

void Scope::Bind(const std::vector<Json>& arguments, const std::vector<Value*>& values) {
  std::vector<std::pair<std::string, Json>> names;
  for (const Json argument : arguments) {
    const auto [kind, content] = argument.Choice();
    const auto item_kind = ItemKindOf(kind);
    for (const Json item : item_kind ? content.Items() : std::vector{content}) {
      names.emplace_back(item_kind.value_or(kind), item);
    }
  }
  if (names.size() != values.size()) {
    (arguments.empty() ? graph_ : arguments[0])
        .Fail(c10::str(names.size(), " names stand for ", values.size(), " values"));
  }
  for (size_t index = 0; index < names.size(); ++index) BindOne(names[index].first, names[index].second, values[index]);
}

void Scope::BindResult(Json argument, Value* result) {
  const auto [kind, content] = argument.Choice();
  if (!ItemKindOf(kind) || result->type()->kind() != c10::TypeKind::ListType) return Bind({argument}, {result});
  Bind({argument}, emitter_.Insert(emitter_.graph().createListUnpack(result, content.Items().size()))->outputs().vec());
}

std::optional<Json> Scope::MetaOf(Json argument) const {
  const auto [kind, content] = argument.Choice();
  const std::vector<Json> tensors = kind == "as_tensors" ? content.Items() : std::vector(kind == "as_tensor", content);
  if (tensors.empty()) return std::nullopt;
  const auto found = metas_.find(tensors[0]["name"].Text());
  if (found == metas_.end()) argument.Fail("a tensor has no dtype and shape");
  return found->second;
}

std::optional<at::ScalarType> Scope::DTypeOf(const Value* value) const {
  const auto found = value_metas_.find(value);
  return found == value_metas_.end() ? std::nullopt : std::optional(ReadDType(found->second["dtype"]));
}

}  // namespace ltn
