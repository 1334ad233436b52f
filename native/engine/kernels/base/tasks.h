// Shares the work of our kernels among the threads.
#pragma once

#include <c10/util/ArrayRef.h>

#include <cstdint>
#include <functional>

namespace ltn {

// The cost of copying or post-processing one number, measured in multiplications of the matrix kernel.
constexpr int64_t kWorkOfNumber = 8;

// Independent items of work. `run` does a range of them, and its results must not depend on how they are split.
struct KernelTask {
  int64_t items;
  // The cost of one item, in multiplications.
  int64_t work;
  std::function<void(int64_t first, int64_t end)> run;
};

// How many threads the work is worth, of those that the calling thread may use.
int ThreadsFor(int64_t items, int64_t work);

// Runs the tasks one after the other, in at most one parallel region. If it `may_stop`, it throws between two tasks
// once the StopScope is set.
void RunTasks(c10::ArrayRef<KernelTask> tasks, bool may_stop = false);

}  // namespace ltn
