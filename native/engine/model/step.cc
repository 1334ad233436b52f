#include "engine/model/step.h"

#include <memory>
#include <utility>
#include <vector>

#include "engine/state/state_copy.h"

namespace ltn {

using c10::IValue;

StepState::StepState(std::vector<IValue> contents) : values(std::move(contents)) {
  for (const IValue& value : values) {
    ForEachTensorIn(value, [&](const at::Tensor& tensor) { bytes += tensor.numel() * tensor.itemsize(); });
  }
  ++live.tensors;
  live.bytes += bytes;
}

StepState::~StepState() {
  --live.tensors;
  live.bytes -= bytes;
}

std::vector<IValue> ValuesForStep(const std::vector<StateSlot>& slots, const StepState* state) {
  std::vector<IValue> values = state != nullptr ? state->values : std::vector<IValue>();
  TapeReader::Require(values.size() <= slots.size());
  while (values.size() < slots.size()) values.push_back(slots[values.size()].start);
  CopyChangedValues(values, [&](size_t slot) { return slots[slot].changed_in_place; });
  return values;
}

IValue StateAfterStep(std::vector<IValue> values) {
  if (values.empty()) return {};
  TrimStorages(values);
  return HandleTo(std::make_shared<StepState>(std::move(values)));
}

Packet PackStep(IValue result, IValue state, Lane& lane, PackOptions options, const Packet& arguments) {
  options.arguments = &arguments;
  for (OutputPath& path : options.resident) path.insert(path.begin(), "0");
  if (options.outputs) {
    for (OutputPath& path : *options.outputs) path.insert(path.begin(), "0");
    options.outputs->push_back({"1"});
  }
  c10::impl::GenericList both(c10::AnyType::get());
  both.push_back(std::move(result));
  both.push_back(std::move(state));
  return Pack(std::move(both), lane, options);
}

Step::Step(Program& program, const StepState* state)
    : values_(ValuesForStep(*program.Slots(), state)), state_(program.SequenceState()) {
  state_->Swap(values_);
}

Step::~Step() {
  if (state_) state_->Swap(values_);
}

IValue Step::Finish() {
  std::exchange(state_, nullptr)->Swap(values_);
  return StateAfterStep(std::move(values_));
}

std::vector<TensorUse> TensorUsesOf(const Callable& method) {
  std::vector<TensorUse> uses(method.Schema().arguments().size());
  for (size_t position = 0; position < uses.size(); ++position) uses[position].written = method.MayWrite(position);
  return uses;
}

}  // namespace ltn
