#pragma once

#include <string>
#include <vector>

namespace ltn {

// Mirrors PackagePlan in lib/bridge/addon.ts.
struct PackagePlan {
  struct Method {
    std::string name;
    std::string library;
    std::string weights;
    std::vector<std::string> state;
    std::vector<int64_t> host_inputs;
    int64_t weight_bytes;
  };
  std::string folder;
  std::vector<std::string> records;
  std::vector<Method> methods;
};

}  // namespace ltn
