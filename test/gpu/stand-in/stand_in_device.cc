#include "test/gpu/stand-in/stand_in_device.h"

#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <c10/core/impl/alloc_cpu.h>

#include <array>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace stand_in {
namespace {

using c10::Device;
using c10::DeviceIndex;
using c10::Stream;
using c10::StreamId;

constexpr DeviceIndex kDevices = 2;
constexpr StreamId kPooledStreams = 32;
constexpr int64_t kCapacity = int64_t{512} << 20;

struct Block {
  void* data;
  int64_t size;
  DeviceIndex device;
  StreamId owner;
  StreamId writer = 0;
  // How often the writer had been synchronised when it wrote.
  int64_t written_at = -1;
};

struct Queue {
  int64_t synchronised = 0;
  std::vector<std::function<void()>> landings;
};

struct Card {
  // Stream 0 is the default one.
  std::array<Queue, kPooledStreams + 1> queues;
  StreamId handed_out = 0;
  // As on CUDA, a freed block serves only the stream that it was made for.
  std::multimap<std::pair<StreamId, int64_t>, Block*> cache;
  int64_t allocated = 0;
  int64_t reserved = 0;
  bool broken = false;
};

struct Machine {
  std::recursive_mutex mutex;
  std::array<Card, kDevices> cards;
  // Each pinned block, with the device that has copied from or to it.
  std::map<const void*, std::optional<DeviceIndex>> pinned;
  std::map<std::string, int64_t> counts;
  std::set<std::pair<DeviceIndex, StreamId>> streams_used;
};

// Never destroyed: tensors are freed until the process ends.
Machine& machine = *new Machine;
thread_local DeviceIndex current_device = 0;
thread_local std::array<StreamId, kDevices> current_streams{};

DeviceIndex IndexOf(Device device) { return device.has_index() ? device.index() : current_device; }

void ThrowIfBroken(DeviceIndex device) {
  TORCH_CHECK(!machine.cards[device].broken, "Stand-in error: device-side assert triggered\nIt may be reported late.");
}

void SynchroniseStream(DeviceIndex device, StreamId stream) {
  const std::lock_guard lock(machine.mutex);
  Queue& queue = machine.cards[device].queues[stream];
  const auto landings = std::exchange(queue.landings, {});
  ThrowIfBroken(device);
  for (const auto& land : landings) land();
  ++queue.synchronised;
}

void EmptyCache(Card& card) {
  for (const auto& [key, block] : std::exchange(card.cache, {})) {
    card.reserved -= block->size;
    c10::free_cpu(block->data);
    delete block;
  }
}

struct CachingAllocator : c10::DeviceAllocator {
  c10::DataPtr allocate(size_t bytes) override {
    const std::lock_guard lock(machine.mutex);
    Card& card = machine.cards[current_device];
    const StreamId stream = current_streams[current_device];
    const auto size = static_cast<int64_t>(bytes);
    Block* block = nullptr;
    if (const auto cached = card.cache.find({stream, size}); cached != card.cache.end()) {
      block = card.cache.extract(cached).mapped();
      block->written_at = -1;
    } else {
      if (size > kCapacity - card.reserved) EmptyCache(card);
      TORCH_CHECK_WITH(OutOfMemoryError, size <= kCapacity - card.reserved,
                       "Stand-in out of memory. Tried to allocate ", size, " bytes.");
      block = new Block{c10::alloc_cpu(bytes), size, current_device, stream};
      card.reserved += size;
    }
    card.allocated += size;
    return {block->data, block, Free, Device(kType, current_device)};
  }

  static void Free(void* context) {
    const std::lock_guard lock(machine.mutex);
    auto* block = static_cast<Block*>(context);
    machine.cards[block->device].allocated -= block->size;
    machine.cards[block->device].cache.emplace(std::pair(block->owner, block->size), block);
  }

  void emptyCache(c10::MempoolId_t) override {
    const std::lock_guard lock(machine.mutex);
    for (Card& card : machine.cards) EmptyCache(card);
  }

  c10::CachingDeviceAllocator::DeviceStats getDeviceStats(DeviceIndex device) override {
    const std::lock_guard lock(machine.mutex);
    c10::CachingDeviceAllocator::DeviceStats stats;
    stats.allocated_bytes[0].current = machine.cards.at(device).allocated;
    stats.reserved_bytes[0].current = machine.cards.at(device).reserved;
    return stats;
  }

  void copy_data(void* to, const void* from, size_t bytes) const override { default_copy_data(to, from, bytes); }
  bool initialized() override { return true; }
  void recordStream(const c10::DataPtr&, Stream) override {}
  void resetAccumulatedStats(DeviceIndex) override {}
  void resetPeakStats(DeviceIndex) override {}
};

struct PinnedAllocator : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    const std::lock_guard lock(machine.mutex);
    void* data = c10::alloc_cpu(bytes);
    if (data != nullptr) machine.pinned[data];
    return {data, data, Free, c10::kCPU};
  }

  // CUDA's allocator records an event here, which throws once the context has failed.
  static void Free(void* data) {
    const std::lock_guard lock(machine.mutex);
    const auto user = machine.pinned.extract(data).mapped();
    c10::free_cpu(data);
    if (user) ThrowIfBroken(*user);
  }

  void copy_data(void* to, const void* from, size_t bytes) const override { default_copy_data(to, from, bytes); }
};

struct Hooks : at::PrivateUse1HooksInterface {
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(DeviceIndex) const override { return true; }

  bool isPinnedPtr(const void* data) const override {
    const std::lock_guard lock(machine.mutex);
    return machine.pinned.contains(data);
  }

  c10::Allocator* getPinnedMemoryAllocator() const override {
    static auto* allocator = new PinnedAllocator;
    return allocator;
  }
};

struct Guard : c10::impl::DeviceGuardImplInterface {
  c10::DeviceType type() const override { return kType; }
  DeviceIndex deviceCount() const noexcept override { return kDevices; }
  Device getDevice() const override { return {kType, current_device}; }
  void uncheckedSetDevice(Device device) const noexcept override { current_device = IndexOf(device); }

  void setDevice(Device device) const override {
    TORCH_CHECK(device.index() < kDevices, "Stand-in error: invalid device ordinal");
    uncheckedSetDevice(device);
  }

  Device exchangeDevice(Device device) const override {
    const Device before = getDevice();
    setDevice(device);
    return before;
  }

  Stream getDefaultStream(Device device) const override { return Stream(Stream::DEFAULT, device); }

  Stream getStream(Device device) const override {
    return Stream(Stream::UNSAFE, Device(kType, IndexOf(device)), current_streams.at(IndexOf(device)));
  }

  Stream getStreamFromGlobalPool(Device device, bool) const override {
    const std::lock_guard lock(machine.mutex);
    return Stream(Stream::UNSAFE, device, 1 + machine.cards.at(device.index()).handed_out++ % kPooledStreams);
  }

  Stream exchangeStream(Stream stream) const override {
    const Stream before = getStream(stream.device());
    current_streams.at(stream.device_index()) = stream.id();
    return before;
  }

  void synchronizeStream(const Stream& stream) const override { SynchroniseStream(stream.device_index(), stream.id()); }
};

C10_REGISTER_GUARD_IMPL(PrivateUse1, Guard);

[[maybe_unused]] const bool kRegistered = [] {
  c10::SetAllocator(kType, DeviceAllocator());
  at::RegisterPrivateUse1HooksInterface(new Hooks);
  return true;
}();

Block& BlockOf(const c10::Storage& storage) { return *static_cast<Block*>(storage.data_ptr().get_context()); }

}  // namespace

c10::Allocator* DeviceAllocator() {
  static auto* allocator = new CachingAllocator;
  return allocator;
}

bool UsePinned(const void* data, Device device) {
  const std::lock_guard lock(machine.mutex);
  const auto found = machine.pinned.find(data);
  if (found != machine.pinned.end()) found->second = device.index();
  return found != machine.pinned.end();
}

void NoteWrite(const c10::Storage& storage) {
  const std::lock_guard lock(machine.mutex);
  Block& block = BlockOf(storage);
  block.writer = current_streams[block.device];
  block.written_at = machine.cards[block.device].queues[block.writer].synchronised;
}

void CheckRead(const c10::Storage& storage) {
  const std::lock_guard lock(machine.mutex);
  const Block& block = BlockOf(storage);
  const StreamId reader = current_streams[block.device];
  const bool finished = machine.cards[block.device].queues[block.writer].synchronised > block.written_at;
  TORCH_CHECK(finished || block.writer == reader, "Stand-in error: stream ", reader, " races stream ", block.writer);
}

void WhenSynchronised(Device device, std::function<void()> land) {
  const std::lock_guard lock(machine.mutex);
  machine.cards[device.index()].queues[current_streams[device.index()]].landings.push_back(std::move(land));
}

void Synchronise(Device device) { SynchroniseStream(device.index(), current_streams[device.index()]); }

void Break(Device device) {
  const std::lock_guard lock(machine.mutex);
  machine.cards[device.index()].broken = true;
}

void Count(const std::string& name) {
  const std::lock_guard lock(machine.mutex);
  ++machine.counts[name];
}

void CountStream(Device device) {
  const std::lock_guard lock(machine.mutex);
  const StreamId stream = current_streams[device.index()];
  if (machine.streams_used.emplace(device.index(), stream).second) Count(stream == 0 ? "defaultStreams" : "streams");
}

int64_t TakeCount(std::string name) {
  const std::lock_guard lock(machine.mutex);
  if (name == "pinnedBlocks") return machine.pinned.size();
  machine.streams_used.clear();
  return std::exchange(machine.counts[name], 0);
}

}  // namespace stand_in
