#include "engine/devices/cuda_graph.h"

#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <c10/util/ScopeExit.h>

#include <exception>
#include <unordered_map>

#ifdef __linux__
#include <dlfcn.h>
#endif

#include "engine/devices/gate.h"

namespace ltn {
namespace {

template <class Function>
Function* Find([[maybe_unused]] const char* symbol) {
#ifdef __linux__
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, symbol));
#else
  return nullptr;
#endif
}

struct GraphFunctions {
  template <class Function>
  static Function* Member(const char* name) {
    return Find<Function>(c10::str("_ZN2at4cuda9CUDAGraph", name).c_str());
  }

  void (*construct)(void*, bool) = Member<void(void*, bool)>("C1Eb");
  void (*destroy)(void*) = Member<void(void*)>("D1Ev");
  void (*begin)(void*, c10::MempoolId_t,
                int) = Member<void(void*, c10::MempoolId_t, int)>("13capture_beginESt4pairIyyE21cudaStreamCaptureMode");
  void (*end)(void*) = Member<void(void*)>("11capture_endEv");
  void (*replay)(void*) = Member<void(void*)>("6replayEv");
  c10::MempoolId_t (*pool)(void*) = Member<c10::MempoolId_t(void*)>("4poolEv");
  void (*clear_workspaces)() = Find<void()>("_ZN2at4cuda21clearCublasWorkspacesEv");
};

const GraphFunctions& Functions() {
  static const GraphFunctions functions;
  return functions;
}

// In this capture mode, CUDA calls from other threads, such as another addon's, neither fail nor break the capture.
constexpr int kThreadLocalMode = 1;

// Destroying a graph frees the cuBLAS workspaces of the stream that captured it, so no model call may ever use that
// stream. It comes from the high-priority pool, whereas calls take theirs from the normal one.
c10::Stream CaptureStream(c10::Device device) {
  static auto* streams = new std::unordered_map<c10::Device, c10::Stream>;
  if (!streams->contains(device)) {
    streams->emplace(device, c10::impl::VirtualGuardImpl(device.type()).getStreamFromGlobalPool(device, true));
  }
  return streams->at(device);
}

}  // namespace

void ClearCublasWorkspaces() {
  if (Functions().clear_workspaces != nullptr) Functions().clear_workspaces();
}

bool CudaGraph::IsAvailable() {
  const GraphFunctions& f = Functions();
  return f.construct && f.destroy && f.begin && f.end && f.replay && f.pool && f.clear_workspaces;
}

// The capture stream has no cuBLAS workspace, so cuBLAS allocates one from the graph's pool, and the graph records its
// address. Clearing the workspaces afterwards returns the memory to that pool, where only a sibling can reuse it. No
// later clearing, and no graph of another pool, can then invalidate the address.
CudaGraph::CudaGraph(c10::Device device, CudaGraph* sibling, const std::function<void()>& work) {
  const c10::StreamGuard capturing(CaptureStream(device));
  Functions().construct(object_, /*keep_graph=*/false);
  auto undo = c10::make_scope_exit([&] { Functions().destroy(object_); });
  const auto clear = c10::make_scope_exit(ClearCublasWorkspaces);
  Functions().begin(object_, sibling ? Functions().pool(sibling->object_) : c10::MempoolId_t(), kThreadLocalMode);
  std::exception_ptr failure;
  try {
    work();
  } catch (...) {
    failure = std::current_exception();
  }
  try {
    Functions().end(object_);
  } catch (...) {
    if (!failure) failure = std::current_exception();
  }
  if (failure) std::rethrow_exception(failure);
  undo.release();
}

CudaGraph::~CudaGraph() {
  const DeviceUse use;
  Functions().destroy(object_);
}

void CudaGraph::Replay() { Functions().replay(object_); }

}  // namespace ltn
