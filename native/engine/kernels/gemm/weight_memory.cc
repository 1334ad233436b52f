#include "engine/kernels/gemm/weight_memory.h"

#include <ATen/EmptyTensor.h>

#include <algorithm>
#include <mutex>
#include <utility>

#include "engine/kernels/base/kernel_choice.h"

#if defined(__linux__) && !defined(__SANITIZE_ADDRESS__)
#define LTN_MAPS_WEIGHTS
#include <sys/mman.h>
#include <unistd.h>
#endif

namespace ltn {

#ifdef LTN_MAPS_WEIGHTS
namespace {

constexpr int64_t kMinMappedBytes = 128 << 10;
constexpr int64_t kHugePageBytes = 2 << 20;
constexpr int64_t kRegionBytes = 64 << 20;

// Takes the next whole pages of the current region, or returns null. The caller must unmap them.
char* TakePages(int64_t bytes) {
  static std::mutex& mutex = *new std::mutex;
  static char *next = nullptr, *end = nullptr;
  const std::lock_guard lock(mutex);
  if (end - next < bytes) {
    const int64_t length = std::max(bytes + kHugePageBytes, kRegionBytes);
    void* region = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (region == MAP_FAILED) return nullptr;
    madvise(region, length, MADV_HUGEPAGE);
    if (next < end) munmap(next, end - next);
    next = static_cast<char*>(region);
    end = next + length;
  }
  return std::exchange(next, next + bytes);
}

}  // namespace
#endif

at::Tensor NewWeightMemory(at::IntArrayRef sizes, at::ScalarType dtype) {
#ifdef LTN_MAPS_WEIGHTS
  const int64_t bytes = RoundUp(c10::multiply_integers(sizes) * c10::elementSize(dtype), sysconf(_SC_PAGESIZE));
  if (char* pages = bytes >= kMinMappedBytes ? TakePages(bytes) : nullptr)
    return at::from_blob(pages, sizes, [bytes](void* data) { munmap(data, bytes); }, dtype);
#endif
  return at::detail::empty_cpu(sizes, dtype);
}

}  // namespace ltn
