// How a kernel gets memory and starts work. A call can be recorded at these two points, and replayed later without the
// graph: see docs/internals/planned-calls.md.
#pragma once

#include <ATen/EmptyTensor.h>

#include <utility>

#include "engine/base/torch.h"
#include "engine/kernels/base/tasks.h"

namespace ltn {

class TaskRecorder {
 public:
  virtual c10::Allocator* allocator() = 0;
  virtual void Add(KernelTask task) = 0;
  // The running operator has done work that no recorded task repeats.
  virtual void NoteOtherWork() = 0;

  // Set while this thread records an operator.
  inline static thread_local TaskRecorder* current = nullptr;

 protected:
  ~TaskRecorder() = default;
};

// These allocate an uninitialized tensor without going through the dispatcher. It is row-major unless it has strides.
at::Tensor NewTensor(at::IntArrayRef sizes, at::ScalarType dtype);
at::Tensor NewTensor(at::IntArrayRef sizes, at::IntArrayRef strides, at::ScalarType dtype);
inline at::Tensor NewFloats(at::IntArrayRef sizes) { return NewTensor(sizes, at::kFloat); }

void RunAndRecord(KernelTask task);

// Splits the items among the threads, and calls use(first, end) on each. `work` is one item's cost in multiplications.
template <class Use>
void ParallelRanges(int64_t items, int64_t work, const Use& use) {
  if (TaskRecorder::current != nullptr) TaskRecorder::current->NoteOtherWork();
  if (items > 0) ThreadsFor(items, work) == 1 ? use(0, items) : RunTasks(KernelTask{items, work, std::cref(use)});
}

// Like ParallelRanges, but calls use(item) for each item.
template <class Use>
void ParallelForEach(int64_t items, int64_t work, const Use& use) {
  ParallelRanges(items, work, [&](int64_t first, int64_t end) {
    for (int64_t item = first; item < end; ++item) use(item);
  });
}

// As ParallelRanges, for work that may be recorded. `use` then outlives the operator, so it must capture by value. It
// should hold addresses rather than tensors, whose memory could otherwise not be used again.
template <class Use>
void Launch(int64_t items, int64_t work, Use use) {
  TaskRecorder::current != nullptr ? RunAndRecord({items, work, std::move(use)}) : ParallelRanges(items, work, use);
}

template <class Use>
void LaunchEach(int64_t items, int64_t work, Use use) {
  Launch(items, work, [use = std::move(use)](int64_t first, int64_t end) {
    for (int64_t item = first; item < end; ++item) use(item);
  });
}

// Uninitialized memory for one range of a task. Where it can, it is the thread's own, which is in that core's cache.
class Scratch {
 public:
  explicit Scratch(int64_t floats);
  Scratch(const Scratch&) = delete;
  ~Scratch();

  float* data() const { return data_; }

 private:
  c10::DataPtr allocated_;
  float* data_;
};

}  // namespace ltn
