// Where in the user's model a node comes from. Each is empty if the file does not say.
#pragma once

#include <string>

#include "engine/ir/graphs.h"

namespace ltn {

// As in "model.py:12".
std::string SourcePlaceOf(const Node* node);

// As in "towers.2.linear". It is also empty for the code of the top module.
std::string ModulePathOf(const Node* node, const ObjectPtr& root);

}  // namespace ltn
