#pragma once

#include <c10/core/impl/LocalDispatchKeySet.h>
#include <c10/util/ThreadLocalDebugInfo.h>

#include <memory>

#include "engine/base/torch.h"

namespace ltn {

// One call's random number generators, which start as Python's do after `torch.manual_seed(seed)`.
using SeededGenerators = std::shared_ptr<c10::DebugInfoBase>;
SeededGenerators GeneratorsFor(uint64_t seed);

// While this guard lives, the thread and its forks draw from `generators`. Other threads keep using the default ones.
class SeedGuard {
 public:
  explicit SeedGuard(SeededGenerators generators);

 private:
  c10::DebugInfoGuard generators_;
  c10::impl::IncludeDispatchKeyGuard intercepts_;
};

}  // namespace ltn
