#pragma once

#include <memory>

#include "engine/program/program.h"

namespace ltn {

// LibTorch needs nothing but the file to load TorchScript.
struct TorchScriptPlan {};

std::unique_ptr<Program> LoadProgram(const TorchScriptPlan& plan, Source source, const LoadOptions& options);

}  // namespace ltn
