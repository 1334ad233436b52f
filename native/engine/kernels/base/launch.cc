#include "engine/kernels/base/launch.h"

#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/alloc_cpu.h>
#include <c10/util/ScopeExit.h>

#include <memory>

namespace ltn {
namespace {

c10::Allocator* AllocatorInUse() {
  return TaskRecorder::current != nullptr ? TaskRecorder::current->allocator() : c10::GetCPUAllocator();
}

// AddressSanitizer would miss an overrun inside a larger block.
#ifdef __SANITIZE_ADDRESS__
constexpr int64_t kOwnFloats = 0;
#else
constexpr int64_t kOwnFloats = 256 * 1024;
#endif

thread_local std::unique_ptr<void, void (*)(void*)> own_scratch(nullptr, c10::free_cpu);
thread_local bool is_scratch_taken = false;

}  // namespace

at::Tensor NewTensor(at::IntArrayRef sizes, at::ScalarType dtype) {
  return at::detail::empty_generic(sizes, AllocatorInUse(), c10::DispatchKeySet(c10::DispatchKey::CPU), dtype, {});
}

at::Tensor NewTensor(at::IntArrayRef sizes, at::IntArrayRef strides, at::ScalarType dtype) {
  return at::detail::empty_strided_generic(sizes, strides, AllocatorInUse(), c10::DispatchKeySet(c10::DispatchKey::CPU),
                                           dtype);
}

// What the task launches in turn is part of it, and must not be recorded a second time.
void RunAndRecord(KernelTask task) {
  if (task.items == 0) return;
  TaskRecorder* recorder = std::exchange(TaskRecorder::current, nullptr);
  const auto resume = c10::make_scope_exit([&] { TaskRecorder::current = recorder; });
  RunTasks(task);
  recorder->Add(std::move(task));
}

Scratch::Scratch(int64_t floats) {
  if (floats >= kOwnFloats || is_scratch_taken) {
    allocated_ = c10::GetCPUAllocator()->allocate(floats * sizeof(float));
    data_ = static_cast<float*>(allocated_.get());
    return;
  }
  if (!own_scratch) own_scratch.reset(c10::alloc_cpu(kOwnFloats * sizeof(float)));
  data_ = static_cast<float*>(own_scratch.get());
  is_scratch_taken = true;
}

Scratch::~Scratch() {
  if (data_ == own_scratch.get()) is_scratch_taken = false;
}

}  // namespace ltn
