#pragma once

#include "engine/formats/exported/operators.h"
#include "engine/formats/exported/scope.h"

namespace ltn {

// An archive does not list the casts that autocast made, so this infers them from the recorded dtype of each result.
// Explicit casts work on any device, and casts of weights can be folded. `result` is the node's first TensorMeta.
void CastAsAutocastDid(Emitter& emitter, const Scope& scope, Json result, OperatorCall& call);

}  // namespace ltn
