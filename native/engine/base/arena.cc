#include "engine/base/arena.h"

#include <c10/core/impl/alloc_cpu.h>

#include <algorithm>
#include <cstdint>
#include <mutex>
#include <vector>

#include "engine/base/host_allocator.h"

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace ltn {
namespace {

struct FreeArenas {
  std::mutex mutex;
  // The last is taken first. They are sorted, so that a lone caller always meets the same one, and its recordings.
  std::vector<char*> all;
};

FreeArenas& free_arenas = *new FreeArenas;

char* NewArena() {
  constexpr uintptr_t kAlignment = 2 << 20;
  char* block = static_cast<char*>(c10::alloc_cpu(ArenaLease::kBytes + kAlignment));
  char* data = block + -reinterpret_cast<uintptr_t>(block) % kAlignment;
  AskForHugePages(data, ArenaLease::kBytes);
  return data;
}

}  // namespace

ArenaLease::ArenaLease() {
  const std::lock_guard lock(free_arenas.mutex);
  if (free_arenas.all.empty()) free_arenas.all.push_back(NewArena());
  data_ = free_arenas.all.back();
  free_arenas.all.pop_back();
}

ArenaLease::~ArenaLease() {
  const std::lock_guard lock(free_arenas.mutex);
  free_arenas.all.insert(std::ranges::upper_bound(free_arenas.all, data_), data_);
}

void ReleaseArenas() {
#ifdef __linux__
  const std::lock_guard lock(free_arenas.mutex);
  for (char* data : free_arenas.all) madvise(data, ArenaLease::kBytes, MADV_DONTNEED);
#endif
}

}  // namespace ltn
