#pragma once

#include <memory>
#include <optional>
#include <variant>

#include "engine/model/decoder_step.h"
#include "engine/model/step.h"
#include "engine/wire/pack.h"

namespace ltn {

// Runs on the model's own state.
struct PlainCall {};

// Runs on a throwaway copy of the model's state.
struct WarmUpCall {};

// Runs as a WarmUpCall does, and returns the times of its operators in place of its result.
struct ProfileCall {
  bool describes;
};

// Runs on a sequence's state, and returns the pair of the result and the new state.
struct StepCall {
  // Null stands for the state that the file holds.
  std::shared_ptr<StepState> state;
  // If the method throws, the call returns the state that the method left behind instead of failing.
  bool returns_state_on_error = false;
};

using CallKind = std::variant<PlainCall, WarmUpCall, ProfileCall, StepCall, DecoderCall>;

// Mirrors NativeCallOptions in lib/bridge/addon.ts.
struct CallOptions : PackOptions {
  CallKind kind;
  std::optional<uint64_t> seed;
};

}  // namespace ltn
