#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "engine/devices/cuda_graph.h"
#include "engine/formats/replay/call_form.h"
#include "engine/kernels/ids.h"

namespace ltn {

using PlainCall = std::function<c10::IValue(std::vector<c10::IValue>)>;

// A CUDA graph for one CallForm, with the tensors that the graph reads and writes. It runs on the current lane.
class CapturedCall {
 public:
  // FormOf must accept `arguments`, whose tensors must be contiguous and on the device. CudaGraph explains `sibling`.
  CapturedCall(const std::vector<c10::IValue>& arguments, const PlainCall& call, CapturedCall* sibling);

  // The result is the graph's own memory, which the next replay of it or of a sibling overwrites.
  c10::IValue Replay(const std::vector<at::Tensor>& inputs);

 private:
  std::vector<at::Tensor> inputs_;
  std::vector<IdCheck> id_checks_;
  c10::IValue result_;
  std::optional<CudaGraph> graph_;
};

// Whether two results are equal, apart from the rounding by which two runs of a kernel can differ.
bool AreAlike(const c10::IValue& first, const c10::IValue& second);

}  // namespace ltn
