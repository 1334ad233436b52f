#pragma once

#include "engine/base/torch.h"

namespace ltn {

// Throws for the few arguments with which a common operator would end the process, as it does under Python.
void RefuseFatalArguments(const c10::FunctionSchema& schema, c10::ArrayRef<c10::IValue> arguments);

}  // namespace ltn
