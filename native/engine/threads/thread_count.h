#pragma once

namespace ltn {

// Sets the process-wide counts. 0 leaves a count unchanged. With `is_fixed`, AdaptiveTeam never shrinks the team.
void SetThreadCounts(int intra_op, int inter_op, bool is_fixed);

// The count that was set, or else LibTorch's own default.
int ThreadCount();
bool ThreadCountIsChosen();
bool ThreadCountIsFixed();

// OpenMP and MKL keep their counts for each thread, so every thread calls this before it computes.
void ApplyThreadCount();

// Ends this thread's OpenMP team. While all teams together, even idle ones, have more threads than there are cores,
// every team sleeps between operators instead of spinning, which slows a small model by more than half.
void ReleaseOpenMpThreads();

}  // namespace ltn
