#include "engine/formats/replay/call_form.h"

#include <ATen/core/enum_type.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

namespace ltn {
namespace {

using c10::IValue;

template <class Plain>
void Append(std::string& key, const Plain& value) {
  key.append(reinterpret_cast<const char*>(&value), sizeof value);
}

bool AddToForm(const IValue& value, CallForm& form) {
  std::string& key = form.key;
  const auto add = [&](const IValue& item) { return AddToForm(item, form); };
  key += value.tagKind();
  if (value.isTensor()) {
    const at::Tensor& tensor = form.tensors.emplace_back(value.toTensor());
    if (!tensor.defined() || tensor.layout() != at::kStrided || tensor.is_nested() || tensor.is_quantized())
      return false;
    Append(key, std::array<int64_t, 4>{static_cast<int64_t>(tensor.scalar_type()), tensor.is_cpu(),
                                       tensor.is_contiguous(), tensor.dim()});
    for (const int64_t size : tensor.sizes()) Append(key, size);
    return true;
  }
  if (value.isList() || value.isTuple()) {
    const auto items = value.isList() ? value.toListRef() : value.toTupleRef().elements().asArrayRef();
    Append(key, items.size());
    return std::ranges::all_of(items, add);
  }
  if (value.isGenericDict()) {
    Append(key, value.toGenericDict().size());
    const auto dict = value.toGenericDict();
    return std::all_of(dict.begin(), dict.end(), [&](const auto& entry) {
      return !entry.key().isTensor() && add(entry.key()) && add(entry.value());
    });
  }
  if (value.isEnum()) return add(value.toEnumHolder()->name());
  if (value.isDevice()) return add(value.toDevice().str());
  if (value.isString()) {
    Append(key, value.toStringView().size());
    key += value.toStringView();
  }
  if (value.isInt()) Append(key, value.toInt());
  if (value.isDouble()) Append(key, value.toDouble());
  if (value.isBool()) Append(key, value.toBool());
  return value.isString() || value.isInt() || value.isDouble() || value.isBool() || value.isNone();
}

}  // namespace

std::optional<CallForm> FormOf(c10::ArrayRef<IValue> values) {
  CallForm form;
  const bool is_plain = std::ranges::all_of(values, [&](const IValue& value) { return AddToForm(value, form); });
  return is_plain ? std::optional(std::move(form)) : std::nullopt;
}

IValue MapTensors(const IValue& value, const std::function<at::Tensor(const at::Tensor&)>& replace) {
  if (value.isTensor()) return replace(value.toTensor());
  if (value.isTuple()) {
    std::vector<IValue> items;
    for (const IValue& item : value.toTupleRef().elements()) items.push_back(MapTensors(item, replace));
    const c10::TupleTypePtr type = value.toTupleRef().type();
    return type->schema() ? c10::ivalue::Tuple::createNamed(std::move(items), type)
                          : c10::ivalue::Tuple::create(std::move(items));
  }
  if (value.isList()) {
    c10::impl::GenericList list(value.toList().elementType());
    for (const IValue& item : value.toListRef()) list.push_back(MapTensors(item, replace));
    return list;
  }
  if (!value.isGenericDict()) return value;
  c10::impl::GenericDict dict(value.toGenericDict().keyType(), value.toGenericDict().valueType());
  for (const auto& entry : value.toGenericDict()) dict.insert(entry.key(), MapTensors(entry.value(), replace));
  return dict;
}

}  // namespace ltn
