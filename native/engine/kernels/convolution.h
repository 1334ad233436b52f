#pragma once

#include <optional>
#include <vector>

#include "engine/kernels/layer.h"

namespace ltn {

// A 2-D convolution by oneDNN, on weights in its own layout and channels-last activations.
class PackedConvolution : public Layer {
 public:
  struct Definition {
    at::Tensor weight;
    std::optional<at::Tensor> bias;
    // One factor for each output channel, from a batch norm. `bias` already includes it.
    std::optional<at::Tensor> scale;
    std::vector<int64_t> stride;
    std::vector<int64_t> padding;
    std::vector<int64_t> dilation;
    int64_t groups = 1;
  };

  static bool Available();

  PackedConvolution(Definition definition, Epilogue epilogue);

  // For a result that only goes to operators which do not care about its strides.
  void LeaveChannelsLast() { format_ = at::MemoryFormat::ChannelsLast; }

  at::Tensor Run(const at::Tensor& input, const std::optional<at::Tensor>& residual) override;

 private:
  at::Tensor ScaledWeight() const;
  const at::Tensor& PackedWeight(at::IntArrayRef input_sizes);
  at::Tensor Convolve(const at::Tensor& input, const at::Tensor* residual);

  const Definition definition_;
  const Epilogue epilogue_;
  at::MemoryFormat format_ = at::MemoryFormat::Contiguous;
  std::mutex packing_;
  at::Tensor packed_;
};

}  // namespace ltn
