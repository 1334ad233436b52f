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
    // The result must have the very strides that conv2d would give it.
    bool keeps_strides = false;
  };

  static bool Available();
  // False for the layers that are left to conv2d.
  static bool Takes(const Definition& definition);

  PackedConvolution(Definition definition, Epilogue epilogue);

  // Skips the copy into the usual layout. False where the strides must be kept.
  bool LeaveChannelsLast();

  at::Tensor Run(const at::Tensor& input, const std::optional<at::Tensor>& residual) override;

 private:
  bool Fits(const at::Tensor& input) const;
  at::Tensor ScaledWeight() const;
  const at::Tensor& PackedWeight(at::IntArrayRef input_sizes);
  at::Tensor Convolve(const at::Tensor& input, const at::Tensor* residual);

  const Definition definition_;
  const Epilogue epilogue_;
  bool leaves_channels_last_ = false;
  std::mutex packing_;
  at::Tensor packed_;
};

}  // namespace ltn
