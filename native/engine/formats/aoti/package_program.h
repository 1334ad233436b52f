// A compiled AOTInductor package. lib/formats/aoti reads it, checks each call, and nests and flattens the values.
#pragma once

#include <memory>

#include "engine/formats/aoti/plan.h"
#include "engine/program/program.h"

namespace ltn {

std::unique_ptr<Program> LoadProgram(const PackagePlan& plan, Source source, const LoadOptions& options);

}  // namespace ltn
