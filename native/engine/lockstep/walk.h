// Walks a graph once for all the members of a band. Each keeps its own shapes, branches, attributes and errors.
#pragma once

#include <map>
#include <utility>
#include <vector>

#include "engine/lockstep/band.h"
#include "engine/lockstep/code.h"

namespace ltn {

// The requests' values for module attributes, keyed by module and slot. The walk never writes a module: it assigns
// attributes here, and looks here before reading the module.
using Attributes = std::map<std::pair<c10::ivalue::Object*, size_t>, Register>;

// Returns the graph's result, which is valid for the members that are still running.
Register Walk(const GroupCode& code, Band& band, std::vector<Register> inputs, Attributes& attributes);

}  // namespace ltn
