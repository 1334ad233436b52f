#pragma once

#include <memory>
#include <optional>

#include "engine/model/step.h"
#include "engine/wire/pack.h"

namespace ltn {

struct CallOptions : PackOptions {
  // Runs on a copy of the state.
  bool warm_up = false;
  std::optional<uint64_t> seed;
  // For a sequence. The call then gives the pair of its result and the new state.
  std::optional<StepOptions> step;
  // The position of an argument whose kept tensors the call is to write. No kept tensor is then copied.
  std::optional<size_t> in_place;
};

}  // namespace ltn
