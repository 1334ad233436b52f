// The runtime's functions about memory. Copies are real, so what a model only copies comes back right.
#include <sys/mman.h>

#include <cstring>
#include <string>

#include "test/fake-cuda/native/machine.h"

using fake::Allocation;
using fake::AllocationAt;
using fake::InContext;
using fake::TheMachine;

namespace {

size_t Capacity() { return static_cast<size_t>(fake::Setting("MEBIBYTES", 4096)) << 20; }

size_t& UsedBytes(int device) { return TheMachine().devices[device].used_bytes; }

char* Map(size_t bytes, int protection) {
  return static_cast<char*>(mmap(nullptr, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
}

char* ContentsAt(const void* address) {
  char* byte = static_cast<char*>(const_cast<void*>(address));
  const Allocation* allocation = AllocationAt(address);
  return allocation != nullptr ? allocation->contents + (byte - allocation->address) : byte;
}

cudaError_t Allocate(void** address, size_t bytes, bool is_pinned) {
  const int device = fake::this_thread.device;
  *address = nullptr;
  if (fake::SpoilsCapture()) return cudaErrorStreamCaptureUnsupported;
  if (!is_pinned && bytes > Capacity() - UsedBytes(device)) return cudaErrorMemoryAllocation;
  if (bytes == 0) return cudaSuccess;
  char* contents = Map(bytes, PROT_READ | PROT_WRITE);
  const Allocation made{is_pinned ? contents : Map(bytes, PROT_NONE), contents, bytes, device};
  TheMachine().allocations.emplace(made.address, made);
  if (!is_pinned) UsedBytes(device) += bytes;
  fake::Note(is_pinned ? "pin" : "allocate", std::to_string(bytes));
  *address = made.address;
  return cudaSuccess;
}

// As on a GPU, freeing waits for the whole device.
cudaError_t Free(void* address) {
  if (address == nullptr) return cudaSuccess;
  if (fake::SpoilsCapture()) return cudaErrorStreamCaptureUnsupported;
  fake::FinishDevice();
  const auto entry = TheMachine().allocations.extract(static_cast<char*>(address));
  if (entry.empty()) return cudaErrorInvalidValue;
  const Allocation& freed = entry.mapped();
  fake::Note(freed.IsPinned() ? "unpin" : "free", std::to_string(freed.bytes));
  munmap(freed.contents, freed.bytes);
  if (freed.IsPinned()) return cudaSuccess;
  munmap(freed.address, freed.bytes);
  UsedBytes(freed.device) -= freed.bytes;
  return cudaSuccess;
}

}  // namespace

cudaError_t cudaMalloc(void** address, size_t bytes) {
  return InContext([&] { return Allocate(address, bytes, false); });
}

cudaError_t cudaHostAlloc(void** address, size_t bytes, unsigned) {
  return InContext([&] { return Allocate(address, bytes, true); });
}

cudaError_t cudaMallocHost(void** address, size_t bytes) { return cudaHostAlloc(address, bytes, 0); }

cudaError_t cudaFree(void* address) {
  return InContext([&] { return Free(address); });
}

cudaError_t cudaFreeHost(void* address) { return cudaFree(address); }

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return InContext([&] {
    *total = Capacity();
    *free = Capacity() - UsedBytes(fake::this_thread.device);
    return cudaSuccess;
  });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
  return InContext([&] {
    *attributes = {};
    if (const Allocation* allocation = AllocationAt(address)) {
      attributes->type = allocation->IsPinned() ? cudaMemoryTypeHost : cudaMemoryTypeDevice;
      attributes->device = allocation->device;
      attributes->devicePointer = attributes->hostPointer = const_cast<void*>(address);
    }
    return cudaSuccess;
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind, cudaStream_t handle) {
  return InContext([&] {
    const Allocation *source = AllocationAt(from), *target = AllocationAt(to);
    const auto on_host = [](const Allocation* each) { return each == nullptr || each->IsPinned(); };
    CUstream_st& stream = fake::StreamOf(handle);
    fake::Note(on_host(source)   ? "upload"
               : on_host(target) ? "download"
                                 : "copy",
               std::to_string(stream.number) + " " + std::to_string(bytes) + (source && target ? "" : " pageable"));
    // The driver reads pageable memory before it returns, and has written it by then.
    if (source == nullptr) {
      std::string staged(static_cast<const char*>(from), bytes);
      return fake::Enqueue(handle, {[=] { std::memcpy(ContentsAt(to), staged.data(), bytes); }, false});
    }
    const cudaError_t outcome =
        fake::Enqueue(handle, {[=] { std::memmove(ContentsAt(to), ContentsAt(from), bytes); }, false});
    if (target == nullptr) stream.RunUntil(stream.queued());
    return outcome;
  });
}

cudaError_t cudaMemcpyPeerAsync(void* to, int, const void* from, int, size_t bytes, cudaStream_t handle) {
  return cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, handle);
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  const cudaError_t outcome = cudaMemcpyAsync(to, from, bytes, kind, nullptr);
  return outcome == cudaSuccess ? cudaStreamSynchronize(nullptr) : outcome;
}

cudaError_t cudaMemsetAsync(void* address, int value, size_t bytes, cudaStream_t handle) {
  return InContext(
      [&] { return fake::Enqueue(handle, {[=] { std::memset(ContentsAt(address), value, bytes); }, false}); });
}

cudaError_t cudaMemset(void* address, int value, size_t bytes) {
  return cudaMemsetAsync(address, value, bytes, nullptr);
}
