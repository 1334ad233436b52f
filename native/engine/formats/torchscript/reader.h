#pragma once

#include <optional>

#include "engine/program/program.h"

namespace ltn {

struct ScriptFile {
  torch::jit::Module module;
  torch::jit::ExtraFilesMap extra_files;
  // A traced file's example arguments, by method.
  std::optional<c10::IValue> examples;
};

// Loads straight onto the device, because Module::to leaves constants and plain attributes behind.
ScriptFile ReadScriptFile(Source source, c10::Device device);

}  // namespace ltn
