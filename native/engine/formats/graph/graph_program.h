#pragma once

#include <memory>

#include "engine/formats/graph/module_file.h"
#include "engine/program/program.h"

namespace ltn {

std::unique_ptr<Program> MakeGraphProgram(ModuleFile file, const LoadOptions& options);

// Whether a reader may leave the file's weights absent. That is so where they will be packed.
bool TakesAbsentWeights(const LoadOptions& options);

}  // namespace ltn
