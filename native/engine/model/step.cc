#include "engine/model/step.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "engine/state/state_copy.h"
#include "engine/wire/describe.h"
#include "engine/wire/pack.h"

namespace ltn {
namespace {

using c10::IValue;
using c10::TypeKind;

// Each value costs the event loop time at every step.
constexpr size_t kMaxOpenValues = 1024;

// JavaScript cannot tell 2.0 from 2, so the type must.
bool IsDefinite(const c10::TypePtr& type) {
  static constexpr TypeKind kKinds[] = {TypeKind::TensorType,   TypeKind::IntType,    TypeKind::FloatType,
                                        TypeKind::BoolType,     TypeKind::StringType, TypeKind::NoneType,
                                        TypeKind::OptionalType, TypeKind::ListType,   TypeKind::TupleType,
                                        TypeKind::DictType,     TypeKind::EnumType,   TypeKind::DeviceObjType};
  if (std::ranges::count(kKinds, type->kind()) == 0) return false;
  return type->kind() == TypeKind::EnumType || std::ranges::all_of(type->containedTypes(), IsDefinite);
}

// An object would move a key such as "7" to the front.
bool KeepsItsPlace(const IValue& key) {
  return key.isInt() || (key.isString() && !std::isdigit(static_cast<unsigned char>(key.toStringRef()[0])));
}

bool IsOrdinary(const at::Tensor& tensor) {
  return tensor.defined() && tensor.layout() == at::kStrided && !tensor.is_quantized() && !tensor.is_nested() &&
         !tensor.requires_grad() && DTypeCode(tensor.scalar_type()) < kDTypes.size();
}

// Whether values come back from JavaScript as they went, so that the next step cannot tell.
class RoundTrip {
 public:
  bool Keeps(const StateSlot& slot, const IValue& value) {
    changed_in_place_ = slot.changed_in_place;
    return IsDefinite(slot.type) && Keeps(value);
  }

 private:
  bool Keeps(const IValue& value) {
    if (++count_ > kMaxOpenValues) return false;
    const auto keeps = [&](const IValue& item) { return Keeps(item); };
    if (value.isTensor())
      return IsOrdinary(value.toTensor()) && IsApart(value.toTensor().storage().unsafeGetStorageImpl());
    if (value.isTuple()) return std::ranges::all_of(value.toTupleRef().elements(), keeps);
    if (value.isList()) return IsApart(value.internalToPointer()) && std::ranges::all_of(value.toListRef(), keeps);
    if (!value.isGenericDict()) return true;
    for (const auto& entry : value.toGenericDict()) {
      if (!KeepsItsPlace(entry.key()) || !Keeps(entry.value())) return false;
    }
    return IsApart(value.internalToPointer());
  }

  // Sharing shows only where one of the sharers is written.
  bool IsApart(const void* memory) {
    const auto [seen, is_new] = written_.emplace(memory, changed_in_place_);
    return is_new || !(seen->second || changed_in_place_);
  }

  size_t count_ = 0;
  bool changed_in_place_ = false;
  std::map<const void*, bool> written_;
};

// A trace's constants all have one name, and two methods of a package may each have a buffer of the same.
std::vector<std::string> DistinctNames(const std::vector<StateSlot>& slots) {
  std::set<std::string> taken;
  return c10::fmap(slots, [&](const StateSlot& slot) {
    std::string name = slot.name;
    while (!taken.insert(name).second) name += "'";
    return name;
  });
}

}  // namespace

SealedState::SealedState(std::vector<IValue> contents) : values(std::move(contents)) {
  for (const IValue& value : values) {
    value.visit([&](const IValue& part) {
      if (part.isTensor() && part.toTensor().defined()) bytes += part.toTensor().numel() * part.toTensor().itemsize();
      return part.isCustomClass();
    });
  }
  ++live.tensors;
  live.bytes += bytes;
}

SealedState::~SealedState() {
  --live.tensors;
  live.bytes -= bytes;
}

std::vector<TensorUse> TensorUsesOf(const Callable& method) {
  std::vector<TensorUse> uses(method.Schema().arguments().size());
  for (size_t position = 0; position < uses.size(); ++position) uses[position].written = method.MayWrite(position);
  return uses;
}

Step::Step(Program& program, const StepOptions& options, const Callable* method, const Packet& packet, Lane& lane)
    : slots_(program.Slots()) {
  TapeReader::Require(options.given <= options.wanted && options.wanted <= slots_->size());
  std::vector<c10::Argument> parameters = method ? method->Schema().arguments() : std::vector<c10::Argument>();
  std::vector<TensorUse> uses = method ? TensorUsesOf(*method) : std::vector<TensorUse>();
  const size_t count = parameters.size();
  for (const StateSlot& slot : c10::ArrayRef(*slots_).slice(0, options.given)) {
    parameters.emplace_back("", slot.type);
    uses.push_back({.written = slot.changed_in_place, .cast = false});
  }
  arguments_ = UnpackArguments(packet, parameters, lane, uses);
  values_.assign(std::make_move_iterator(arguments_.begin() + count), std::make_move_iterator(arguments_.end()));
  arguments_.resize(count);

  std::vector<IValue> shared = options.sealed ? options.sealed->values : std::vector<IValue>();
  while (values_.size() + shared.size() < options.wanted)
    shared.push_back((*slots_)[values_.size() + shared.size()].start);
  std::ranges::move(CopyValues(shared), std::back_inserter(values_));
  TapeReader::Require(values_.size() == options.wanted);
  start_ = c10::ivalue::Tuple::create(values_);
  state_ = program.SequenceState();
  state_->Swap(values_);
}

Step::~Step() {
  if (state_) state_->Swap(values_);
}

IValue Step::Finish() {
  std::exchange(state_, nullptr)->Swap(values_);
  start_ = IValue();
  return PresentState(*slots_, std::move(values_));
}

IValue PresentState(const std::vector<StateSlot>& slots, std::vector<IValue> values) {
  RoundTrip round_trip;
  for (size_t index = 0; index < values.size(); ++index) {
    if (!round_trip.Keeps(slots[index], values[index]))
      return HandleTo(std::make_shared<SealedState>(std::move(values)));
  }
  const std::vector<std::string> names = DistinctNames(slots);
  auto record = Record();
  for (size_t index = 0; index < values.size(); ++index) record.insert(names[index], std::move(values[index]));
  return record;
}

IValue DescribeSlots(const std::vector<StateSlot>& slots) {
  const std::vector<std::string> names = DistinctNames(slots);
  c10::impl::GenericList fields(c10::AnyType::get());
  for (size_t index = 0; index < slots.size(); ++index) {
    fields.push_back(Record({{"name", names[index]}, {"type", DescribeType(slots[index].type)}}));
  }
  return fields;
}

}  // namespace ltn
