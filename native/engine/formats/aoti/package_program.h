// A compiled AOTInductor package. lib/model/aoti reads it, checks each call, and nests and flattens the values.
#pragma once

#include <memory>

#include "engine/program/program.h"

namespace ltn {

std::unique_ptr<Program> LoadPackageProgram(Source source, const LoadOptions& options);

// As in 90 for sm_90, or 0 where the driver does not say.
int CudaCapability(int index);

}  // namespace ltn
