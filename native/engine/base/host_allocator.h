// malloc gives large blocks straight back to the kernel, so each call would fault every page of its activations in
// again. This allocator keeps a bounded number of them for the next call.
#pragma once

#include <cstddef>
#include <functional>

namespace ltn {

// Leaves alone a process in which something else has already replaced LibTorch's allocator.
void InstallHostAllocator();

void ReleaseHostCache();

// For fresh memory that is about to be written: one page fault in place of 512.
void AskForHugePages(void* data, size_t bytes);

// While it lives, this thread's large tensors lie in memory that `provide` gives, which may answer null. So an operator
// can write its result straight into an ArrayBuffer. The memory is never freed here.
class ForeignMemory {
 public:
  explicit ForeignMemory(std::function<void*(size_t)> provide);
  ForeignMemory(const ForeignMemory&) = delete;
  ~ForeignMemory();

  // Whether LibTorch still holds a block that was provided.
  static bool IsInUse(void* block);
};

}  // namespace ltn
