// Splits a matrix product among the threads.
#pragma once

#include <c10/util/FunctionRef.h>

#include "engine/kernels/gemm/panels.h"

namespace ltn {

// Calls multiply(panel, first row, end row) to cover every row of every panel, with equal work for each thread.
void ForEachPanelOfRows(int64_t rows, int64_t panels, int64_t depth,
                        c10::function_ref<void(int64_t, int64_t, int64_t)> multiply);

void Multiply(const Rows& rows, const Panels& panels, const Destination& to);

inline Rows DenseRows(const float* data, int64_t count, int64_t depth) { return {data, count, depth, depth}; }

// The destination, offset by this many rows and columns.
Destination Shifted(Destination to, int64_t rows, int64_t columns);

}  // namespace ltn
