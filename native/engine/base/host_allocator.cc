#include "engine/base/host_allocator.h"

#include <c10/core/CPUAllocator.h>
#include <c10/core/alignment.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

#include "engine/base/arena.h"

#if defined(__linux__) && defined(__x86_64__) && !defined(__SANITIZE_ADDRESS__)
#define LTN_CACHES_BLOCKS
#include <malloc.h>
#include <sys/mman.h>
#endif

namespace ltn {

#ifdef LTN_CACHES_BLOCKS
namespace {

// posix_memalign bypasses malloc's fast path, so blocks of up to this many cache lines are cached too.
constexpr size_t kMaxSmallLines = 16;
constexpr size_t kMaxSmallBlocks = 256;
constexpr size_t kMinCachedBytes = 128 << 10;
constexpr size_t kMaxCachedBytes = 512 << 20;
constexpr size_t kMaxCachedBlocks = 64;
constexpr uintptr_t kHugePage = 2 << 20;

constexpr size_t kMinForeignBytes = 64 << 10;

thread_local std::function<void*(size_t)> provider;

// The blocks from a ForeignMemory provider that LibTorch still holds.
class ForeignBlocks {
 public:
  static ForeignBlocks& Get() {
    static auto* blocks = new ForeignBlocks;
    return *blocks;
  }

  void Add(void* block) {
    const std::lock_guard lock(mutex_);
    blocks_.insert(block);
    any_ = true;
  }

  bool Remove(void* block) {
    if (!any_) return false;
    const std::lock_guard lock(mutex_);
    const bool found = blocks_.erase(block) > 0;
    any_ = !blocks_.empty();
    return found;
  }

  bool Contains(void* block) {
    const std::lock_guard lock(mutex_);
    return blocks_.contains(block);
  }

 private:
  std::atomic<bool> any_ = false;
  std::mutex mutex_;
  std::set<void*> blocks_;
};

// Over-allocates so that a KV cache, which grows by a token per call, fits the previous call's block. Pages that are
// never touched cost nothing.
size_t WithRoomToGrow(size_t bytes) { return bytes > kMaxCachedBytes ? bytes : bytes + bytes / 8; }

// Its blocks are plain malloc blocks, like those of LibTorch's allocator, so either allocator can free the other's.
class HostAllocator final : public c10::Allocator {
 public:
  // Never destroyed: tensors outlive static destructors.
  static HostAllocator& Get() {
    static auto* allocator = new HostAllocator;
    return *allocator;
  }

  c10::DataPtr allocate(size_t bytes) override {
    void* data = nullptr;
    if (bytes > 0) data = bytes <= kMaxSmallLines * c10::gAlignment ? Small(bytes) : Large(bytes);
    return {data, data, &Free, c10::Device(c10::kCPU)};
  }

  c10::DeleterFnPtr raw_deleter() const override { return &Free; }

  void copy_data(void* to, const void* from, size_t bytes) const override { default_copy_data(to, from, bytes); }

  void Release() {
    const std::lock_guard lock(mutex_);
    while (!blocks_.empty()) DropOldest();
  }

 private:
  struct CachedBlock {
    void* data;
    size_t bytes;
  };

  static void Free(void* data) {
    if (ForeignBlocks::Get().Remove(data)) return;
    const size_t bytes = malloc_usable_size(data);
    HostAllocator& self = Get();
    if (const size_t lines = bytes / c10::gAlignment; lines > 0 && lines <= kMaxSmallLines) {
      const std::lock_guard lock(self.small_mutex_);
      if (self.small_[lines].size() < kMaxSmallBlocks) return self.small_[lines].push_back(data);
    }
    if (bytes < kMinCachedBytes || bytes > kMaxCachedBytes) return std::free(data);
    const std::lock_guard lock(self.mutex_);
    self.blocks_.push_back({data, bytes});
    self.cached_bytes_ += bytes;
    while (self.cached_bytes_ > kMaxCachedBytes || self.blocks_.size() > kMaxCachedBlocks) self.DropOldest();
  }

  void* Small(size_t bytes) {
    const size_t lines = (bytes + c10::gAlignment - 1) / c10::gAlignment;
    const std::lock_guard lock(small_mutex_);
    if (small_[lines].empty()) return Fresh(lines * c10::gAlignment);
    void* data = small_[lines].back();
    small_[lines].pop_back();
    return data;
  }

  void* Large(size_t bytes) {
    if (void* foreign = bytes >= kMinForeignBytes && provider ? provider(bytes) : nullptr) {
      ForeignBlocks::Get().Add(foreign);
      AskForHugePages(foreign, bytes);
      return foreign;
    }
    if (bytes < kMinCachedBytes) return Fresh(bytes);
    void* data = Take(bytes);
    return data != nullptr ? data : Fresh(WithRoomToGrow(bytes));
  }

  void* Fresh(size_t bytes) {
    void* data = nullptr;
    if (posix_memalign(&data, c10::gAlignment, bytes) != 0) {
      Release();
      TORCH_CHECK(posix_memalign(&data, c10::gAlignment, bytes) == 0, "The host is out of memory: it cannot allocate ",
                  bytes, " bytes.");
    }
    AskForHugePages(data, bytes);
    return data;
  }

  // Takes the newest cached block that fits, which is the likeliest to be in the CPU's cache.
  void* Take(size_t bytes) {
    const std::lock_guard lock(mutex_);
    for (auto block = blocks_.end(); block != blocks_.begin();) {
      --block;
      if (block->bytes < bytes || block->bytes - bytes > bytes / 4) continue;
      void* data = block->data;
      cached_bytes_ -= block->bytes;
      blocks_.erase(block);
      return data;
    }
    return nullptr;
  }

  void DropOldest() {
    std::free(blocks_.front().data);
    cached_bytes_ -= blocks_.front().bytes;
    blocks_.pop_front();
  }

  std::mutex small_mutex_;
  std::array<std::vector<void*>, kMaxSmallLines + 1> small_;
  std::mutex mutex_;
  std::deque<CachedBlock> blocks_;
  size_t cached_bytes_ = 0;
};

}  // namespace

void AskForHugePages(void* data, size_t bytes) {
  const auto address = reinterpret_cast<uintptr_t>(data);
  const uintptr_t first = (address + kHugePage - 1) / kHugePage * kHugePage;
  const uintptr_t end = (address + bytes) / kHugePage * kHugePage;
  if (first < end) madvise(reinterpret_cast<void*>(first), end - first, MADV_HUGEPAGE);
}

void InstallHostAllocator() {
  static std::once_flag once;
  std::call_once(once, [] {
    if (c10::GetCPUAllocator() == c10::GetDefaultCPUAllocator()) c10::SetCPUAllocator(&HostAllocator::Get());
  });
}

void ReleaseCachedBlocks() { HostAllocator::Get().Release(); }

void TrimHeap() {
#ifdef __GLIBC__
  // Without this call, malloc keeps free blocks that lie between used ones.
  malloc_trim(0);
#endif
}

ForeignMemory::ForeignMemory(std::function<void*(size_t)> provide) { provider = std::move(provide); }

ForeignMemory::~ForeignMemory() { provider = nullptr; }

bool ForeignMemory::IsInUse(void* block) { return ForeignBlocks::Get().Contains(block); }
#else
ForeignMemory::ForeignMemory(std::function<void*(size_t)>) {}

ForeignMemory::~ForeignMemory() = default;

bool ForeignMemory::IsInUse(void*) { return false; }

void AskForHugePages(void*, size_t) {}

void InstallHostAllocator() {}

void ReleaseCachedBlocks() {}
void TrimHeap() {}
#endif

void ReleaseHostCache() {
  ReleaseCachedBlocks();
  ReleaseArenas();
  TrimHeap();
}

}  // namespace ltn
