#pragma once

#include "engine/ir/graphs.h"
#include "engine/watch/recorder.h"

namespace ltn {

// Copies of a method's graph that report to a Recorder, whose address is their last input.
struct Instrumented {
  WatchPoints points;
  // Reports each block that it enters, and each operator's inputs and outputs.
  GraphPtr watching;
  // Reports only the blocks, so it is as fast as the method itself.
  GraphPtr guarded;
};

Instrumented Instrument(Graph& graph);

}  // namespace ltn
