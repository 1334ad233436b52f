// LibTorch's CUDA graphs. The addon links no CUDA library and c10 has no device-neutral interface for graphs, so the
// functions are looked up by their mangled names.
#pragma once

#include <cstddef>
#include <functional>

#include "engine/base/torch.h"

namespace ltn {

// Frees the workspace that cuBLAS keeps for each pair of thread and stream. Call it only under a ExclusiveDeviceUse.
void ClearCublasWorkspaces();

class CudaGraph {
 public:
  static bool IsAvailable();

  // Captures the kernels that `work` launches, without running them. Call it only under a ExclusiveDeviceUse. The graph
  // gets a new memory pool, or shares that of `sibling`. Graphs that share a pool must never run at the same time.
  CudaGraph(c10::Device device, CudaGraph* sibling, const std::function<void()>& work);
  CudaGraph(const CudaGraph&) = delete;
  ~CudaGraph();

  // Launches the graph on the current stream.
  void Replay();

 private:
  // Storage for an at::cuda::CUDAGraph, which takes a few hundred bytes.
  alignas(std::max_align_t) std::byte object_[4096] = {};
};

}  // namespace ltn
