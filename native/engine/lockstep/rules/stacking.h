// The rules that run an operator on stacked arguments. StackedCall documents what a rule may assume and must produce.
#pragma once

#include "engine/lockstep/rules/rule.h"

namespace ltn {

// For an operator that broadcasts all its tensors against each other.
bool StackBroadcast(StackedCall& call);
// For an operator that ignores leading axes. StackTrailing stacks the first argument, and StackLookup the indices in
// the second.
bool StackTrailing(StackedCall& call);
bool StackLookup(StackedCall& call);
// For an operator that works along the axes in its `dim` or `dims` argument. StackReduction reads no axes as all axes.
bool StackAlongAxes(StackedCall& call);
bool StackReduction(StackedCall& call);
// For an operator that processes each entry on axis 0 of its first argument independently.
bool StackSamples(StackedCall& call);
// For an operator that copies to another shape, layout, dtype or device.
bool StackCopy(StackedCall& call);

// Broadcasts the first `operands` arguments to at least `least_rank`, merges the requests' axis into their batch axis
// (axis 0), and runs the operator.
bool StackOnBatchAxis(StackedCall& call, size_t operands, int64_t least_rank);
// For a recurrent layer whose input and state have this rank, with their batch on `input_axis` and `state_axis`.
bool StackSteps(StackedCall& call, int64_t rank, int64_t input_axis, int64_t state_axis);

bool StackLinear(StackedCall& call);
bool StackProduct(StackedCall& call);
bool StackAddmm(StackedCall& call);
bool StackEinsum(StackedCall& call);
bool StackConvolution(StackedCall& call);
bool StackAttention(StackedCall& call);
bool StackEncoderLayer(StackedCall& call);
bool StackRecurrent(StackedCall& call);
bool StackOwnKernel(StackedCall& call);
bool StackOwnCast(StackedCall& call);

bool StackPad(StackedCall& call);
bool StackRepeat(StackedCall& call);
bool StackIndex(StackedCall& call);
bool StackIndexSelect(StackedCall& call);

}  // namespace ltn
