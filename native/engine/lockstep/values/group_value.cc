#include "engine/lockstep/values/group_value.h"

#include <algorithm>
#include <bit>
#include <string>
#include <utility>
#include <vector>

namespace ltn {
namespace {

using c10::IValue;

// Floats are compared by their bits, because 0.0 and -0.0 can lead to different results.
bool AreEqualScalars(const IValue& one, const IValue& other) {
  if (one.isInt()) return other.isInt() && one.toInt() == other.toInt();
  if (one.isBool()) return other.isBool() && one.toBool() == other.toBool();
  if (one.isDouble())
    return other.isDouble() && std::bit_cast<int64_t>(one.toDouble()) == std::bit_cast<int64_t>(other.toDouble());
  if (one.isString()) return other.isString() && one.toStringView() == other.toStringView();
  if (one.isDevice()) return other.isDevice() && one.toDevice() == other.toDevice();
  return one.isNone() && other.isNone();
}

template <class Compare>
bool AreListsOf(const IValue& one, const IValue& other, const Compare& compare) {
  return one.isList() && other.isList() && std::ranges::equal(one.toListRef(), other.toListRef(), compare) &&
         *one.toList().elementType() == *other.toList().elementType();
}

bool DifferOnlyInElements(const IValue& one, const IValue& other) {
  if (!one.isTensor()) return AreEqualScalars(one, other) || AreListsOf(one, other, DifferOnlyInElements);
  return other.isTensor() && IsOrdinary(one.toTensor()) && IsOrdinary(other.toTensor()) &&
         HaveSameLayout(one.toTensor(), other.toTensor());
}

// Whether one value can replace the other, provided that neither is written.
bool AreInterchangeable(const IValue& one, const IValue& other) {
  if (!one.isTensor()) return AreEqualScalars(one, other) || AreListsOf(one, other, AreInterchangeable);
  return DifferOnlyInElements(one, other) && one.toTensor().const_data_ptr() == other.toTensor().const_data_ptr();
}

bool AreSameObject(const IValue& one, const IValue& other) {
  return one.isPtrType() && other.isPtrType() && one.internalToPointer() == other.internalToPointer();
}

template <class Plain>
void AppendBytes(std::string& key, const Plain& value) {
  key.append(reinterpret_cast<const char*>(&value), sizeof value);
}

}  // namespace

Register GroupValue::Shared(IValue value) {
  auto made = c10::make_intrusive<GroupValue>();
  made->is_shared_ = true;
  made->one_ = std::move(value);
  return made;
}

Register GroupValue::FromStack(Stacked stack, Members members) {
  auto made = c10::make_intrusive<GroupValue>();
  made->one_ = stack.first;
  made->stack_ = std::move(stack);
  made->stack_members_ = std::move(members);
  return made;
}

Register GroupValue::Apart(std::vector<IValue> each, const Members& members, bool is_private) {
  if (members->empty()) return Shared({});
  IValue& first = each[members->front()];
  const auto is_like_first = [&](uint32_t id) {
    return AreSameObject(first, each[id]) ||
           (is_private ? AreEqualScalars(first, each[id]) : AreInterchangeable(first, each[id]));
  };
  if (std::all_of(members->begin() + 1, members->end(), is_like_first)) return Shared(std::move(first));
  auto made = c10::make_intrusive<GroupValue>();
  made->each_ = std::move(each);
  return made;
}

Register GroupValue::Combine(c10::ArrayRef<std::pair<Members, Register>> parts) {
  const auto has_members = [](const auto& part) { return !part.first->empty(); };
  if (std::ranges::count_if(parts, has_members) == 1) return std::ranges::find_if(parts, has_members)->second;
  std::vector<uint32_t> ids;
  std::vector<IValue> each;
  for (const auto& [members, value] : parts) {
    for (const uint32_t id : *members) {
      if (each.size() <= id) each.resize(id + 1);
      each[id] = value->Of(id);
      ids.push_back(id);
    }
  }
  std::ranges::sort(ids);
  return Apart(std::move(each), MakeMembers(std::move(ids)), /*is_private=*/true);
}

void GroupValue::TakeApart() {
  if (!each_.empty()) return;
  each_.resize(stack_members_->back() + 1);
  int64_t index = 0;
  for (const uint32_t id : *stack_members_) each_[id] = stack_->At(index++);
}

const IValue& GroupValue::Of(uint32_t id) {
  if (is_shared_) return one_;
  TakeApart();
  return each_[id];
}

const IValue& GroupValue::First(const Members& members) {
  return each_.empty() && members == stack_members_ ? one_ : Of(members->front());
}

std::vector<at::Tensor> GroupValue::TensorsOf(const Members& members) {
  return c10::fmap(*members, [&](uint32_t id) { return Of(id).toTensor(); });
}

bool GroupValue::IsUniform(const Members& members) {
  if (is_shared_) return true;
  if (members == stack_members_) return IsOrdinary(stack_->first);
  const IValue& first = Of(members->front());
  return std::ranges::all_of(*members, [&](uint32_t id) { return DifferOnlyInElements(first, each_[id]); });
}

const Stacked* GroupValue::OwnStack(const Members& members) {
  if (members == stack_members_) return stack_is_copy_ ? nullptr : &*stack_;
  std::optional<Stacked> found = ViewAsStack(TensorsOf(members));
  if (!found) return nullptr;
  stack_members_ = members;
  stack_is_copy_ = false;
  return &stack_.emplace(std::move(*found));
}

Stacked GroupValue::AnyStack(const Members& members, bool caches) {
  if (OwnStack(members) != nullptr || (caches && members == stack_members_)) return *stack_;
  Stacked copy = CopyToStack(TensorsOf(members));
  if (!caches) return copy;
  stack_members_ = members;
  stack_is_copy_ = true;
  return stack_.emplace(std::move(copy));
}

void GroupValue::Replace(const Members& members, Tensors equal) {
  TakeApart();
  for (size_t index = 0; index < equal.size(); ++index) each_[(*members)[index]] = equal[index];
  stack_.reset();
  stack_members_.reset();
  one_ = IValue();
}

bool AppendLayoutKey(const IValue& value, std::string& key) {
  if (value.isTensor()) {
    const at::Tensor& tensor = value.toTensor();
    if (!tensor.defined()) return key += 'u', true;
    if (tensor.layout() != at::kStrided || tensor.is_nested()) return false;
    key += {'t', static_cast<char>(tensor.scalar_type()), static_cast<char>(tensor.device().type()),
            static_cast<char>(tensor.device().index()), static_cast<char>(IsOrdinary(tensor))};
    AppendBytes(key, tensor.dim());
    for (const at::IntArrayRef numbers : {tensor.sizes(), tensor.strides()})
      key.append(reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(int64_t));
    return true;
  }
  if (value.isList()) {
    AppendBytes(key += 'l', value.toListRef().size());
    return std::ranges::all_of(value.toListRef(), [&](const IValue& item) { return AppendLayoutKey(item, key); });
  }
  if (value.isString()) {
    AppendBytes(key += 's', value.toStringView().size());
    return key += value.toStringView(), true;
  }
  if (value.isInt()) return AppendBytes(key += 'i', value.toInt()), true;
  if (value.isDouble()) return AppendBytes(key += 'd', value.toDouble()), true;
  if (value.isBool()) return AppendBytes(key += 'b', value.toBool()), true;
  if (value.isDevice()) return AppendBytes(key += 'v', value.toDevice()), true;
  return key += 'n', value.isNone();
}

}  // namespace ltn
