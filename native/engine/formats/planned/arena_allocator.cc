#include "engine/formats/planned/arena_allocator.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "engine/base/arena.h"

namespace ltn {

c10::DataPtr ArenaAllocator::allocate(size_t bytes) {
  if (bytes == 0) return {nullptr, c10::kCPU};
  if (bytes > ArenaLease::kBytes) throw Unplannable();
  // An odd number of cache lines keeps tensors of the same round size from falling on the same cache sets.
  const size_t size = ((bytes + 63) / 64 | 1) * 64;
  size_t start = 0;
  for (auto block = blocks_->begin(); block != blocks_->end() && block->first < start + size; ++block)
    start = block->second;
  if (start + size > ArenaLease::kBytes) throw Unplannable();
  blocks_->emplace(start, start + size);
  most_bytes_ = std::max(most_bytes_, start + size);
  using Owner = std::pair<std::shared_ptr<Blocks>, size_t>;
  const auto release = [](void* context) {
    const std::unique_ptr<Owner> owner(static_cast<Owner*>(context));
    owner->first->erase(owner->second);
  };
  return {arena_ + start, new Owner(blocks_, start), release, c10::kCPU};
}

bool ArenaAllocator::Holds(const void* address) const {
  return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(arena_) < ArenaLease::kBytes;
}

}  // namespace ltn
