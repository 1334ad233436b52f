#pragma once

#include <string>

#include "engine/formats/exported/json.h"
#include "engine/formats/exported/weights.h"

namespace ltn {

// Adds a program to `root` as a method that takes and returns nested values, as the Python module did. The program's
// weights are in the named submodule, or in `root` itself if `submodule` is empty. Returns an ExportedCall, as
// lib/bridge/descriptions.ts declares it.
c10::IValue AddExportedMethod(torch::jit::Module& root, const std::string& name, const std::string& submodule,
                              Json program, StoredWeights& weights, c10::Device device);

}  // namespace ltn
