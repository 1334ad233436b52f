#pragma once

#include <memory>

#include "engine/program/program.h"

namespace ltn {

// The file itself says all that there is to know.
struct TorchScriptPlan {};

std::unique_ptr<Program> LoadProgram(const TorchScriptPlan& plan, Source source, const LoadOptions& options);

}  // namespace ltn
