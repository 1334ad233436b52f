// Loads archives from torch.export.save. docs/internals/formats.md describes how their JSON becomes a method.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/program/program.h"

namespace ltn {

// Mirrors ExportedPlan in lib/bridge/addon.ts.
struct ExportedPlan {
  // The archive's programs, and the method that each becomes.
  std::vector<std::string> programs;
  std::vector<std::string> methods;
};

std::unique_ptr<Program> LoadProgram(const ExportedPlan& plan, Source source, const LoadOptions& options);

}  // namespace ltn
