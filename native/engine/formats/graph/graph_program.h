#pragma once

#include <memory>

#include "engine/program/program.h"

namespace ltn {

std::unique_ptr<Program> LoadScriptProgram(Source source, const LoadOptions& options);

}  // namespace ltn
