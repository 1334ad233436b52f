#pragma once

#include <optional>

#include "engine/base/torch.h"

namespace ltn {

// What the reader of a format hands on, if that format is a module whose methods are graphs.
struct ModuleFile {
  torch::jit::Module module;
  torch::jit::ExtraFilesMap extra_files;
  // A traced file's example arguments, by method.
  std::optional<c10::IValue> examples;
  // What an exported file says of each method's arguments and result.
  c10::IValue calls;
  // Python runs a script through the graph executor, whose rewrites can show. It runs any other graph as it stands.
  bool is_script;
};

}  // namespace ltn
