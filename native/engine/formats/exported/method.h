#pragma once

#include <string>

#include "engine/formats/exported/json.h"
#include "engine/formats/exported/weights.h"

namespace ltn {

// Makes a program a method of `root`, which takes and gives nested values as the Python module did. Its weights lie in
// the submodule named `home`, or in the root itself if that is empty.
// Returns the form of ExportedCall in lib/bridge/descriptions.ts.
c10::IValue AddExportedMethod(torch::jit::Module& root, const std::string& name, const std::string& home, Json program,
                              const StoredWeights& weights, c10::Device device);

}  // namespace ltn
