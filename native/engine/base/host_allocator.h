// A caching CPU allocator. malloc returns large blocks straight to the kernel, so each call would page-fault all its
// activations in again. This allocator keeps a bounded number of blocks for the next call.
#pragma once

#include <cstddef>
#include <functional>

namespace ltn {

// Does nothing if something else in the process has already replaced LibTorch's allocator.
void InstallHostAllocator();

void ReleaseCachedBlocks();

// Frees the cached blocks and the idle arenas, and then trims the heap.
void ReleaseHostCache();

// Gives the system the pages that malloc holds free.
void TrimHeap();

// Call on fresh memory that is about to be written. A huge page takes one page fault instead of 512.
void AskForHugePages(void* data, size_t bytes);

// While this object lives, the thread's large tensors are allocated by `provide`, which may return null to decline. An
// operator can thus write its result straight into an ArrayBuffer. This allocator never frees provided memory.
class ForeignMemory {
 public:
  explicit ForeignMemory(std::function<void*(size_t)> provide);
  ForeignMemory(const ForeignMemory&) = delete;
  ~ForeignMemory();

  // Whether LibTorch still holds a block that was provided.
  static bool IsInUse(void* block);
};

}  // namespace ltn
