#pragma once

#include "engine/program/program.h"

namespace ltn {

// Readies a freshly loaded module, before any of its graphs is inlined: evaluation mode and devices.
//
// Its parameters go on requiring gradients, though none are recorded: `linear` chooses how to multiply by that flag,
// so clearing it would change the last bits of an answer.
void PrepareModule(const torch::jit::Module& module, c10::Device device, bool traced);

}  // namespace ltn
