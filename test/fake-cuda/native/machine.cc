#include "test/fake-cuda/native/machine.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <string>
#include <utility>

void CUstream_st::RunUntil(size_t count) {
  while (finished < count && !waiting.empty()) {
    const std::function<void()> work = std::move(waiting.front());
    waiting.pop_front();
    ++finished;
    work();
  }
}

namespace fake {

thread_local ThreadState this_thread;

int Setting(const std::string& name, int otherwise) {
  const char* text = std::getenv(("FAKE_CUDA_" + name).c_str());
  return text != nullptr ? std::atoi(text) : otherwise;
}

// Never destroyed: LibTorch calls in from its own static destructors.
Machine& TheMachine() {
  static Machine* const machine = [] {
    auto* made = new Machine;
    for (int index = 0; index < kMaxDevices; ++index) {
      made->devices[index].default_stream.device = index;
      made->streams.push_back(&made->devices[index].default_stream);
    }
    return made;
  }();
  return *machine;
}

void Note(const char* event, const std::string& detail) {
  static const char* const path = std::getenv("FAKE_CUDA_JOURNAL");
  static const int journal = path != nullptr ? open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600) : -1;
  if (journal < 0) return;
  const std::string thread = gettid() == getpid() ? "main" : std::to_string(gettid());
  const std::string line = thread + " " + std::to_string(this_thread.device) + " " + event + " " + detail + "\n";
  if (write(journal, line.data(), line.size()) < 0) std::abort();
}

cudaError_t Fail(cudaError_t error) { return this_thread.last_error = error; }

void MakeContext() {
  const std::lock_guard lock(TheMachine().mutex);
  if (!std::exchange(TheMachine().devices[this_thread.device].has_context, true)) Note("context");
}

cudaError_t InContext(const std::function<cudaError_t()>& call) {
  Machine& machine = TheMachine();
  const std::lock_guard lock(machine.mutex);
  MakeContext();
  if (machine.calls_until_broken >= 0 && machine.calls_until_broken-- == 0) machine.is_broken = true;
  const cudaError_t outcome = machine.is_broken ? cudaErrorAssert : call();
  if (machine.is_broken) return Fail(cudaErrorAssert);
  return outcome == cudaSuccess ? outcome : Fail(outcome);
}

CUstream_st& StreamOf(cudaStream_t handle) {
  const bool is_default = handle == nullptr || handle == cudaStreamLegacy || handle == cudaStreamPerThread;
  return is_default ? TheMachine().devices[this_thread.device].default_stream : *handle;
}

cudaError_t Enqueue(cudaStream_t handle, CUgraph_st::Node node) {
  CUstream_st& stream = StreamOf(handle);
  if (stream.capture.is_spoilt) return cudaErrorStreamCaptureInvalidated;
  if (stream.capture.graph != nullptr) {
    stream.capture.graph->nodes.push_back(std::move(node));
  } else {
    stream.waiting.push_back(std::move(node.run));
  }
  return cudaSuccess;
}

cudaError_t Launch(const char* kernel, cudaStream_t handle) {
  return InContext([&] {
    const CUstream_st& stream = StreamOf(handle);
    if (stream.device != this_thread.device) return cudaErrorInvalidResourceHandle;
    Note("kernel", std::to_string(stream.number) + " " + std::string(kernel).substr(0, 200));
    const char* faulty = std::getenv("FAKE_CUDA_FAULTY_KERNEL");
    const bool faults = faulty != nullptr && strcasestr(kernel, faulty) != nullptr;
    if (faults && TheMachine().calls_until_broken < 0) TheMachine().calls_until_broken = Setting("FAULT_LAG", -1);
    return Enqueue(handle, {[faults] { TheMachine().is_broken |= faults; }, /*is_kernel=*/true});
  });
}

void FinishDevice() {
  for (CUstream_st* stream : TheMachine().streams) {
    if (stream->device == this_thread.device) stream->RunUntil(stream->queued());
  }
}

bool SpoilsCapture(bool in_every_mode) {
  const cudaStreamCaptureMode own_mode = this_thread.capture_mode;
  for (CUstream_st* stream : TheMachine().streams) {
    CUstream_st::Capture& capture = stream->capture;
    if (capture.graph == nullptr) continue;
    const bool forbids = capture.thread == std::this_thread::get_id()
                             ? capture.mode != cudaStreamCaptureModeRelaxed && own_mode != cudaStreamCaptureModeRelaxed
                             : capture.mode == cudaStreamCaptureModeGlobal && own_mode == cudaStreamCaptureModeGlobal;
    if (forbids || in_every_mode) return capture.is_spoilt = true;
  }
  return false;
}

const Allocation* AllocationAt(const void* address) {
  const auto* byte = static_cast<const char*>(address);
  const auto after = TheMachine().allocations.upper_bound(byte);
  if (after == TheMachine().allocations.begin()) return nullptr;
  const Allocation& before = std::prev(after)->second;
  return byte < before.address + before.bytes ? &before : nullptr;
}

// Those of an H100. The runtime and the driver number them alike.
int DeviceAttribute(int attribute) {
  const std::map<int, int> known{{cudaDevAttrComputeCapabilityMajor, Setting("CAPABILITY", 90) / 10},
                                 {cudaDevAttrComputeCapabilityMinor, Setting("CAPABILITY", 90) % 10},
                                 {cudaDevAttrMultiProcessorCount, 132},
                                 {cudaDevAttrWarpSize, 32},
                                 {cudaDevAttrMaxThreadsPerMultiProcessor, 2048},
                                 {cudaDevAttrMaxGridDimX, INT32_MAX},
                                 {cudaDevAttrMaxRegistersPerBlock, 64 << 10},
                                 {cudaDevAttrMaxSharedMemoryPerBlock, 48 << 10},
                                 {cudaDevAttrMaxSharedMemoryPerBlockOptin, 227 << 10}};
  return known.contains(attribute) ? known.at(attribute) : 1024;
}

}  // namespace fake
