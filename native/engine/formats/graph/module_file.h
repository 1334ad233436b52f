#pragma once

#include <optional>

#include "engine/base/torch.h"

namespace ltn {

// What a format's reader produces, for a format whose methods are graphs.
struct ModuleFile {
  torch::jit::Module module;
  torch::jit::ExtraFilesMap extra_files;
  // A traced file's example arguments, by method.
  std::optional<c10::IValue> examples;
  // What an exported file says of each method's arguments and result.
  c10::IValue calls;
  // Python runs only TorchScript through the graph executor, whose rewrites can change an answer.
  bool is_script;
};

}  // namespace ltn
