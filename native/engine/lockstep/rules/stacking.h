// The ways to run an operator on stacked arguments. StackedCall says what each may assume and must leave.
#pragma once

#include "engine/lockstep/rules/rule.h"

namespace ltn {

// For an operator that broadcasts all its tensors against each other.
bool StackBroadcast(StackedCall& call);
// For one that works on the last axes of its first argument, or on each index in its second, and ignores other axes.
bool StackTrailing(StackedCall& call);
bool StackLookup(StackedCall& call);
// For one that works along the axes in its `dim` or `dims` argument. A reduction takes none to mean all.
bool StackAlongAxes(StackedCall& call);
bool StackReduction(StackedCall& call);
// For one that treats each entry on axis 0 of its first argument by itself.
bool StackSamples(StackedCall& call);
// For a copy in another shape, layout, dtype or place.
bool StackCopy(StackedCall& call);

// Joins the requests' axis with axis 0 of the first `operands` arguments, after broadcasting them to at least this
// rank, and runs the operator.
bool StackOnBatchAxis(StackedCall& call, size_t operands, int64_t least_rank);
// For a recurrent layer. Its input and state have this rank, and their batch on these axes.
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
