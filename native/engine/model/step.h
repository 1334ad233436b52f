// One call of a sequence, as a function from state to state. docs/internals/sequences.md has the whole picture.
#pragma once

#include <memory>
#include <vector>

#include "engine/program/program.h"
#include "engine/wire/pack.h"
#include "engine/wire/unpack.h"

namespace ltn {

// What one sequence has in the program's first slots. Nothing writes it, so sequences can share it.
struct StepState : Resource {
  explicit StepState(std::vector<c10::IValue> values);
  ~StepState() override;
  int64_t Bytes() const override { return bytes; }

  const std::vector<c10::IValue> values;
  int64_t bytes = 0;
};

// The form of StepOptions in lib/bridge/addon.ts.
struct StepOptions {
  // Null for the state that the file holds.
  std::shared_ptr<StepState> state;
  // Gives the state that a failing call leaves behind, in place of the failure.
  bool salvages = false;
};

// A value for each slot, which the step may write. Slots that `state` lacks get the file's values.
std::vector<c10::IValue> ValuesForStep(const std::vector<StateSlot>& slots, const StepState* state);

// A handle to a StepState of these values, or None where there are none.
c10::IValue StateAfterStep(std::vector<c10::IValue> values);

// The pair of a step's result and its new state. `options` are about the result.
Packet PackStep(c10::IValue result, c10::IValue state, Lane& lane, PackOptions options, const Packet& arguments);

// Has a sequence's values in the program's slots for as long as it lives.
class Step {
 public:
  Step(Program& program, const StepOptions& options);
  Step(const Step&) = delete;
  ~Step();

  State& state() { return *state_; }

  // Ends the step, and gives the new values as StateAfterStep does.
  c10::IValue Finish();

 private:
  // While the step runs, what the slots held before.
  std::vector<c10::IValue> values_;
  std::shared_ptr<State> state_;
};

std::vector<TensorUse> TensorUsesOf(const Callable& method);

}  // namespace ltn
