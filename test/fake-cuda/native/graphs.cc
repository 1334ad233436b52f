// The runtime's functions about capturing and launching graphs.
#include <string>
#include <utility>

#include "test/fake-cuda/native/machine.h"

using fake::InContext;
using fake::StreamOf;

struct CUgraphExec_st : CUgraph_st {};

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  std::swap(*mode, fake::this_thread.capture_mode);
  return cudaSuccess;
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t handle, cudaStreamCaptureStatus* status,
                                     unsigned long long* id,  // NOLINT(runtime/int)
                                     cudaGraph_t* graph, const cudaGraphNode_t**, const cudaGraphEdgeData**,
                                     size_t* dependencies) {
  return InContext([&] {
    const CUstream_st::Capture& capture = StreamOf(handle).capture;
    *status = capture.graph == nullptr ? cudaStreamCaptureStatusNone
              : capture.is_spoilt      ? cudaStreamCaptureStatusInvalidated
                                       : cudaStreamCaptureStatusActive;
    if (id != nullptr) *id = capture.id;
    if (graph != nullptr) *graph = capture.graph;
    if (dependencies != nullptr) *dependencies = 0;
    return cudaSuccess;
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t handle, cudaStreamCaptureStatus* status) {
  return cudaStreamGetCaptureInfo(handle, status);
}

cudaError_t cudaStreamBeginCapture(cudaStream_t handle, cudaStreamCaptureMode mode) {
  return InContext([&] {
    static unsigned captures = 0;
    CUstream_st& stream = StreamOf(handle);
    if (stream.capture.graph != nullptr) return cudaErrorIllegalState;
    if (stream.number == 0) return cudaErrorStreamCaptureUnsupported;
    fake::Note("capture", std::to_string(stream.number));
    stream.capture = {new CUgraph_st, ++captures, mode, std::this_thread::get_id(), false};
    return cudaSuccess;
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t handle, cudaGraph_t* graph) {
  return InContext([&] {
    const CUstream_st::Capture ended = std::exchange(StreamOf(handle).capture, {});
    const bool fails = ended.is_spoilt || fake::Setting("FAILS_CAPTURES", 0) != 0;
    fake::Note(fails ? "spoilt" : "captured");
    *graph = fails ? nullptr : ended.graph;
    if (fails) delete ended.graph;
    return fails ? cudaErrorStreamCaptureInvalidated : cudaSuccess;
  });
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t*, size_t* count) {
  *count = graph->nodes.size();
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* made, cudaGraph_t graph, unsigned long long) {  // NOLINT
  *made = new CUgraphExec_st{*graph};
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t handle) {
  return InContext([&] {
    fake::Note("replay", std::to_string(StreamOf(handle).number) + " " + std::to_string(graph->nodes.size()));
    for (const CUgraph_st::Node& node : graph->nodes) {
      if (node.is_kernel || fake::Setting("REPLAYS_NO_COPIES", 0) == 0) fake::Enqueue(handle, node);
    }
    return cudaSuccess;
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return InContext([] { return cudaSuccess; });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graph) {
  fake::Note("discard");
  delete graph;
  return InContext([] { return cudaSuccess; });
}
