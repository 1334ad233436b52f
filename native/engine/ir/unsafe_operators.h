#pragma once

#include <string_view>

namespace ltn {

// `name` is the operator's qualified name, as in "aten::from_file".
inline bool TouchesFilesOrProcess(std::string_view name) {
  return name == "aten::from_file" || name == "aten::save" || name.starts_with("debugprims::") ||
         name.starts_with("profiler::");
}

}  // namespace ltn
