#pragma once

#include <memory>

#include "engine/formats/planned/recording.h"
#include "engine/lockstep/code.h"

namespace ltn {

struct Recorded {
  std::shared_ptr<Recording> recording;
  // What a replay saves, and what it copies that a plain call would not.
  int64_t operators = 0;
  int64_t copied_bytes = 0;
  // The memory of the constants that the call computed.
  int64_t kept_bytes = 0;
  int64_t arena_bytes = 0;
};

// Whether the method is free of what RecordCall does not look for, such as state and hidden code.
bool MayRecord(const GroupCode& code);

// Runs a call in the arena, and records it. It may throw Unplannable or the model's error, and then has had no effect.
Recorded RecordCall(const GroupCode& code, const std::vector<c10::IValue>& arguments, char* arena);

}  // namespace ltn
