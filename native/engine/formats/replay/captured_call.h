#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "engine/devices/cuda_graph.h"
#include "engine/formats/replay/call_form.h"
#include "engine/kernels/ids.h"

namespace ltn {

using PlainCall = std::function<c10::IValue(std::vector<c10::IValue>)>;

// One form of a call as a CUDA graph, with the tensors that the graph reads and writes. It works on the current lane.
class CapturedCall {
 public:
  // `arguments` are as FormOf takes them, with dense tensors on the device. CudaGraph says what `sibling` is.
  CapturedCall(const std::vector<c10::IValue>& arguments, const PlainCall& call, CapturedCall* sibling);

  // The result is the graph's own memory, which the next replay of it or of a sibling overwrites.
  c10::IValue Replay(const std::vector<at::Tensor>& inputs);

 private:
  std::vector<at::Tensor> inputs_;
  std::vector<IdCheck> id_checks_;
  c10::IValue result_;
  std::optional<CudaGraph> graph_;
};

// Whether two results are the same, but for the rounding by which two runs of a kernel can differ.
bool AreAlike(const c10::IValue& first, const c10::IValue& second);

}  // namespace ltn
