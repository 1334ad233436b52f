// What an archive says of a tensor. Its numbers for dtypes, layouts and memory formats are not those of c10.
#pragma once

#include <string>
#include <vector>

#include "engine/base/torch.h"
#include "engine/formats/exported/json.h"

namespace ltn {

at::ScalarType ReadDType(Json code);
at::Layout ReadLayout(Json code);
at::MemoryFormat ReadMemoryFormat(Json code);

// A size, a stride or an integer argument.
struct SymbolicSize {
  // In SymPy's notation. It is empty where the size is fixed.
  std::string expression;
  // The size in the example, or -1 where it depends on the data.
  int64_t example;
};

SymbolicSize ReadSymbolicSize(Json size);

// The example's values for a list of sizes or strides.
std::vector<int64_t> ReadExampleSizes(Json sizes);

}  // namespace ltn
