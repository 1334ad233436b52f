// LibTorch's CUDA graphs. The addon links no CUDA library and c10 has no device-neutral form of them, so they are
// reached by the names of their symbols.
#pragma once

#include <cstddef>
#include <functional>

#include "engine/base/torch.h"

namespace ltn {

// Frees the workspace that cuBLAS keeps for each pair of thread and stream. Call it only under a SoleDeviceUse.
void ClearCublasWorkspaces();

class CudaGraph {
 public:
  static bool IsAvailable();

  // Records what `work` launches, and runs none of it. Call it only under a SoleDeviceUse. The graph's memory comes
  // from a pool of its own, or from that of `sibling`, with which it must then never run at the same time.
  CudaGraph(c10::Device device, CudaGraph* sibling, const std::function<void()>& work);
  CudaGraph(const CudaGraph&) = delete;
  ~CudaGraph();

  // On the current stream.
  void Replay();

 private:
  // An at::cuda::CUDAGraph, which takes a few hundred bytes.
  alignas(std::max_align_t) std::byte object_[4096] = {};
};

}  // namespace ltn
