#pragma once

#include <c10/core/impl/LocalDispatchKeySet.h>
#include <c10/util/ThreadLocalDebugInfo.h>

#include "engine/base/torch.h"

namespace ltn {

// While it lives, this thread and its forks draw from generators of their own, as Python does after
// `torch.manual_seed(seed)`. Other threads go on using the default generators, and cannot disturb these.
class SeedGuard {
 public:
  explicit SeedGuard(uint64_t seed);

 private:
  c10::DebugInfoGuard generators_;
  c10::impl::IncludeDispatchKeyGuard intercepts_;
};

}  // namespace ltn
