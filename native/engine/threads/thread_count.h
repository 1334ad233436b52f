#pragma once

namespace ltn {

// Process-wide. 0 leaves a count as it is. One that `is_fixed` is used even where the cores are crowded.
void SetThreadCounts(int intra_op, int inter_op, bool is_fixed);

// The count that was set, or else LibTorch's own default.
int ThreadCount();
bool ThreadCountIsChosen();
bool ThreadCountIsFixed();

// OpenMP and MKL keep their counts for each thread, so every thread calls this before it computes.
void ApplyThreadCount();

// Ends the OpenMP threads of a thread that has stopped computing. While all teams together outnumber the cores, even
// idle ones, every team sleeps between operators instead of spinning, which slows a small model by more than half.
void ReleaseOpenMpThreads();

}  // namespace ltn
