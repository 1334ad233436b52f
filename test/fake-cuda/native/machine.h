// A machine with GPUs that compute nothing. Preloaded under PyTorch's CUDA build, it lets LibTorch's real allocators,
// streams, copies and graph capture run, and shows their order and number. test/fake-cuda/README.md lists its switches.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

// The runtime's headers leave these three types to the implementation.
struct CUgraph_st {
  struct Node {
    std::function<void()> run;
    bool is_kernel;
  };
  std::vector<Node> nodes;
};

// Work runs only when something waits for it, so a read that comes too early always sees old bytes.
struct CUstream_st {
  int number = 0;
  int device = 0;
  std::deque<std::function<void()>> waiting;
  size_t finished = 0;

  struct Capture {
    CUgraph_st* graph = nullptr;
    unsigned long long id = 0;  // NOLINT(runtime/int): CUDA's own type
    cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
    std::thread::id thread;
    bool is_spoilt = false;
  } capture;

  size_t queued() const { return finished + waiting.size(); }
  void RunUntil(size_t count);
};

struct CUevent_st {
  CUstream_st* stream = nullptr;
  size_t position = 0;
};

namespace fake {

constexpr int kMaxDevices = 8;

// The variable FAKE_CUDA_NAME.
int Setting(const std::string& name, int otherwise);

// The host faults if it touches device memory, whose bytes lie at `contents`. For pinned memory the two are the same.
struct Allocation {
  char* address;
  char* contents;
  size_t bytes;
  int device;

  bool IsPinned() const { return address == contents; }
};

struct Device {
  bool has_context = false;
  size_t used_bytes = 0;
  CUstream_st default_stream;
};

struct Machine {
  std::recursive_mutex mutex;
  Device devices[kMaxDevices];
  std::vector<CUstream_st*> streams;
  std::map<const char*, Allocation> allocations;
  std::map<const void*, const char*> kernel_names;
  bool is_broken = false;
  // How many more calls succeed before a faulty kernel's error shows. Negative while there is none.
  int calls_until_broken = -1;
};

Machine& TheMachine();

struct ThreadState {
  int device = 0;
  cudaError_t last_error = cudaSuccess;
  cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;
};
extern thread_local ThreadState this_thread;

// Appends a line to the journal: the thread, the device, the event and its detail.
void Note(const char* event, const std::string& detail = "");

cudaError_t Fail(cudaError_t error);
void MakeContext();

// Runs a call that needs a context, unless a kernel has broken it.
cudaError_t InContext(const std::function<cudaError_t()>& call);

CUstream_st& StreamOf(cudaStream_t handle);
cudaError_t Enqueue(cudaStream_t handle, CUgraph_st::Node node);
cudaError_t Launch(const char* kernel, cudaStream_t handle);
void FinishDevice();

// CUDA forbids some calls during a capture, by the capture's mode and the thread's. True if this one has spoilt one.
bool SpoilsCapture(bool in_every_mode = false);

const Allocation* AllocationAt(const void* address);
int DeviceAttribute(int attribute);

}  // namespace fake
