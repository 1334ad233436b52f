#pragma once

#include "engine/program.h"

namespace ltn {

// Readies a freshly loaded module, before any of its graphs is inlined: evaluation mode, dtype and devices.
void PrepareModule(const torch::jit::Module& module, const LoadOptions& options, bool traced);

}  // namespace ltn
