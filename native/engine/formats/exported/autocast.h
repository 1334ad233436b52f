#pragma once

#include "engine/formats/exported/operators.h"
#include "engine/formats/exported/scope.h"

namespace ltn {

// An archive does not list the casts that autocast made, but it has the dtype of each result, which gives them away.
// Spelled out, they hold on any device, and those of weights are folded. `result` is the node's first TensorMeta.
void CastAsAutocastDid(Emitter& emitter, const Scope& scope, Json result, OperatorCall& call);

}  // namespace ltn
