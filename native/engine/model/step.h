// One call of a sequence, as a function from state to state. docs/internals/sequences.md has the whole picture.
#pragma once

#include <memory>
#include <vector>

#include "engine/program/program.h"
#include "engine/wire/unpack.h"

namespace ltn {

// A state that would not survive being taken apart for JavaScript, such as one whose tensors share memory.
struct SealedState : Resource {
  explicit SealedState(std::vector<c10::IValue> values);
  ~SealedState() override;
  int64_t Bytes() const override { return bytes; }

  const std::vector<c10::IValue> values;
  int64_t bytes = 0;
};

// The form of StepOptions in lib/bridge/addon.ts.
struct StepOptions {
  // How many slots the sequence's values cover. They follow the method's arguments on the tape.
  size_t given = 0;
  // In their place.
  std::shared_ptr<SealedState> sealed;
  // How many slots the new state is to cover.
  size_t wanted = 0;
  // Gives the state that a failing call leaves behind, in place of the failure.
  bool salvages = false;
};

// Has a sequence's values in the program's slots for as long as it lives. The values that it was given never change.
class Step {
 public:
  // Unpacks the state, and with it the arguments of `method`, if there is one.
  Step(Program& program, const StepOptions& options, const Callable* method, const Packet& packet, Lane& lane);
  Step(const Step&) = delete;
  ~Step();

  State& state() { return *state_; }
  std::vector<c10::IValue>& arguments() { return arguments_; }
  // The values that the step began with, as one.
  const c10::IValue& start() const { return start_; }

  // Ends the step, and gives the new values as PresentState does.
  c10::IValue Finish();

 private:
  const std::shared_ptr<const std::vector<StateSlot>> slots_;
  std::shared_ptr<State> state_;
  std::vector<c10::IValue> arguments_;
  // While the step runs, what the slots held before.
  std::vector<c10::IValue> values_;
  c10::IValue start_;
};

// The values of the first slots as a record by name, or else as a handle to a SealedState.
c10::IValue PresentState(const std::vector<StateSlot>& slots, std::vector<c10::IValue> values);

std::vector<TensorUse> TensorUsesOf(const Callable& method);

// The form of `stateFields` in lib/bridge/descriptions.ts.
c10::IValue DescribeSlots(const std::vector<StateSlot>& slots);

}  // namespace ltn
