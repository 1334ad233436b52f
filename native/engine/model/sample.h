// Draws one index from each row of logits, so that a generator's logits need not cross into JavaScript.
#pragma once

#include "engine/wire/tape.h"

namespace ltn {

// Takes a list of one tensor [rows, choices], and for each row a tuple in the form of Draw in lib/bridge/kept.ts.
// Gives a list of the indices, with -1 for a row that has a NaN, plus infinity, or nothing to choose.
Packet SampleRows(const Packet& arguments, c10::Device device);

}  // namespace ltn
