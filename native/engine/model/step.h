// A step is one call of a sequence: a function from state to state. docs/internals/sequences.md describes the design.
#pragma once

#include <memory>
#include <vector>

#include "engine/program/program.h"
#include "engine/wire/pack.h"
#include "engine/wire/unpack.h"

namespace ltn {

// One sequence's values for the program's slots, in order. They are never written, so sequences can share a StepState.
struct StepState : Resource {
  explicit StepState(std::vector<c10::IValue> values);
  ~StepState() override;
  int64_t Bytes() const override { return bytes; }

  const std::vector<c10::IValue> values;
  int64_t bytes = 0;
};

// Returns a value for each slot, safe for the step to write. Slots that `state` lacks get the file's values.
std::vector<c10::IValue> ValuesForStep(const std::vector<StateSlot>& slots, const StepState* state);

// Returns a handle to a StepState of these values, or None if there are no values.
c10::IValue StateAfterStep(std::vector<c10::IValue> values);

// Packs the pair of a step's result and its new state. The paths in `options` start at the result, not at the pair.
Packet PackStep(c10::IValue result, c10::IValue state, Lane& lane, PackOptions options, const Packet& arguments);

// Swaps a sequence's values into the program's slots, and swaps them out again in `Finish` or the destructor.
class Step {
 public:
  Step(Program& program, const StepState* state);
  Step(const Step&) = delete;
  ~Step();

  State& state() { return *state_; }

  // Ends the step, and returns the new values as StateAfterStep does.
  c10::IValue Finish();

 private:
  // While the step runs, what the slots held before.
  std::vector<c10::IValue> values_;
  std::shared_ptr<State> state_;
};

std::vector<TensorUse> TensorUsesOf(const Callable& method);

}  // namespace ltn
