#include "engine/devices/pinned.h"

#include <ATen/core/CachingHostAllocator.h>

#include <algorithm>
#include <bit>
#include <deque>
#include <memory>
#include <mutex>
#include <utility>

namespace ltn {
namespace {

// For a smaller input, a second copy costs less than finding a spare block.
constexpr size_t kMinSpareBytes = 64 << 10;
constexpr size_t kMaxSpareBlocks = 32;

void FreeQuietly(c10::DeleterFnPtr deleter, void* context) noexcept {
  try {
    if (context != nullptr) deleter(context);
  } catch (...) {
    // The device has failed, so the block is leaked.
  }
}

// Wraps the back end's allocator, and changes only the deleter of its blocks.
class GuardedAllocator final : public at::HostAllocator {
 public:
  explicit GuardedAllocator(at::HostAllocator& inner) : inner_(inner) {}

  c10::DataPtr allocate(size_t bytes) override {
    c10::DataPtr block = inner_.allocate(bytes);
    inner_deleter_ = block.get_deleter();
    void* data = block.get();
    return {data, block.release_context(), [](void* context) { FreeQuietly(inner_deleter_, context); }, block.device()};
  }

  void copy_data(void* to, const void* from, size_t bytes) const override { inner_.copy_data(to, from, bytes); }
  bool record_event(void* data, void* context, c10::Stream stream) override {
    return inner_.record_event(data, context, stream);
  }
  void empty_cache() override { inner_.empty_cache(); }
  at::HostStats get_stats() override { return inner_.get_stats(); }
  void reset_accumulated_stats() override { inner_.reset_accumulated_stats(); }
  void reset_peak_stats() override { inner_.reset_peak_stats(); }
  void begin_allocate_to_pool(c10::MempoolId_t pool, std::function<bool(c10::Stream)> filter) override {
    inner_.begin_allocate_to_pool(pool, std::move(filter));
  }
  void end_allocate_to_pool(c10::MempoolId_t pool) override { inner_.end_allocate_to_pool(pool); }
  void release_pool(c10::MempoolId_t pool) override { inner_.release_pool(pool); }

 private:
  inline static std::atomic<c10::DeleterFnPtr> inner_deleter_;
  at::HostAllocator& inner_;
};

struct PinnedBlock {
  ~PinnedBlock() { FreeQuietly(memory.get_deleter(), memory.release_context()); }

  c10::DataPtr memory;
  size_t bytes;
  c10::DeviceType type;
};

struct Spares {
  std::mutex mutex;
  // Oldest first.
  std::deque<std::unique_ptr<PinnedBlock>> blocks;
};

Spares& spares = *new Spares;

void ReturnToSpares(void* context) {
  std::unique_ptr<PinnedBlock> block(static_cast<PinnedBlock*>(context));
  if (block->bytes < kMinSpareBytes) return;
  const std::lock_guard lock(spares.mutex);
  spares.blocks.push_back(std::move(block));
  if (spares.blocks.size() <= kMaxSpareBlocks) return;
  block = std::move(spares.blocks.front());
  spares.blocks.pop_front();
}

at::Tensor TensorOver(std::unique_ptr<PinnedBlock> block, size_t bytes) {
  void* data = block->memory.get();
  return at::for_blob(data, {static_cast<int64_t>(bytes)})
      .context(block.release(), ReturnToSpares)
      .options(at::dtype(at::kByte))
      .target_device(at::kCPU)
      .make_tensor();
}

}  // namespace

void GuardPinnedFrees(c10::DeviceType type) {
  static std::once_flag once;
  if (type != c10::kCUDA) return;
  std::call_once(once, [] {
    at::setHostAllocator(c10::kCUDA, new GuardedAllocator(*at::getHostAllocator(c10::kCUDA)), /*priority=*/1);
  });
}

at::Tensor TakeSpareStaging(c10::Device device, size_t bytes) {
  if (bytes < kMinSpareBytes) return {};
  const std::lock_guard lock(spares.mutex);
  const auto found = std::ranges::find_if(spares.blocks, [&](const auto& block) {
    return block->type == device.type() && block->bytes == std::bit_ceil(bytes);
  });
  if (found == spares.blocks.end()) return {};
  std::unique_ptr<PinnedBlock> block = std::move(*found);
  spares.blocks.erase(found);
  return TensorOver(std::move(block), bytes);
}

at::Tensor NewStaging(c10::Device device, size_t bytes) {
  if (at::Tensor spare = TakeSpareStaging(device, bytes); spare.defined()) return spare;
  // CUDA's allocator rounds up in the same way.
  const size_t room = std::bit_ceil(bytes);
  c10::Allocator* allocator = at::globalContext().getPinnedMemoryAllocator(device.type());
  return TensorOver(std::unique_ptr<PinnedBlock>(new PinnedBlock{allocator->allocate(room), room, device.type()}),
                    bytes);
}

bool IsStaging(const at::Tensor& tensor) { return tensor.storage().data_ptr().get_deleter() == ReturnToSpares; }

void ReleaseSpareStaging() {
  const std::lock_guard lock(spares.mutex);
  spares.blocks.clear();
}

}  // namespace ltn
