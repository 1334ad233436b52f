#include "engine/kernels/linear.h"

#include <ATen/EmptyTensor.h>

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>
#include <tuple>
#include <utility>

namespace ltn {
namespace {

// Below this many multiplications, waking a second thread costs more than it saves.
constexpr int64_t kMinSharedWork = 100'000;
// Reading the weights takes as long as multiplying this many rows by them.
constexpr int64_t kRowsOfReading = 2;
// The rows of input that a thread takes through all its panels stay in its second-level cache beside one panel.
constexpr int64_t kBlockFloats = 96 * 1024;
constexpr int64_t kFreePadding = 64 * 1024;

int64_t CeilDivide(int64_t count, int64_t size) { return (count + size - 1) / size; }

struct Panels {
  Panels(const GemmKernel& kernel, const at::Tensor& weight) : kernel(kernel), original(weight) {
    const int64_t width = kernel.panel_width;
    const int64_t columns = weight.size(0);
    const int64_t depth = weight.size(1);
    packed = at::empty({CeilDivide(columns, width), depth, width}, at::kFloat);
    const auto from = weight.accessor<const float, 2>();
    float* to = packed.mutable_data_ptr<float>();
    at::parallel_for(0, packed.size(0), CeilDivide(kMinSharedWork, depth * width), [&](int64_t first, int64_t end) {
      for (int64_t line = first * depth; line < end * depth; ++line) {
        const int64_t k = line % depth;
        const int64_t start = line / depth * width;
        for (int64_t lane = 0; lane < width; ++lane)
          to[line * width + lane] = start + lane < columns ? from[start + lane][k] : 0;
      }
    });
  }

  const GemmKernel& kernel;
  const at::Tensor original;
  at::Tensor packed;
};

// Layers and methods that share a weight share its one packed copy.
std::shared_ptr<const Panels> SharedPanels(const GemmKernel& kernel, const at::Tensor& weight) {
  using Key = std::tuple<const GemmKernel*, const void*, int64_t, int64_t, int64_t, int64_t>;
  static auto* mutex = new std::mutex;
  static auto* known = new std::map<Key, std::weak_ptr<const Panels>>;
  const Key key{&kernel, weight.const_data_ptr(), weight.size(0), weight.size(1), weight.stride(0), weight.stride(1)};
  const std::lock_guard lock(*mutex);
  if (auto panels = (*known)[key].lock()) return panels;
  std::erase_if(*known, [](const auto& entry) { return entry.second.expired(); });
  auto panels = std::make_shared<const Panels>(kernel, weight);
  (*known)[key] = panels;
  return panels;
}

class PackedLinear : public Layer {
 public:
  PackedLinear(const GemmKernel& kernel, const at::Tensor& weight, const std::optional<at::Tensor>& bias,
               Epilogue epilogue)
      : panels_(SharedPanels(kernel, weight)),
        bias_(bias),
        padded_bias_(at::zeros({panels_->packed.size(0) * kernel.panel_width}, at::kFloat)),
        epilogue_(epilogue) {
    if (bias) padded_bias_.narrow(0, 0, weight.size(0)).copy_(*bias);
  }

  at::Tensor Run(const at::Tensor& input, const std::optional<at::Tensor>& residual) override {
    const at::Tensor& weight = panels_->original;
    if (!IsPlainFloat(input) || input.dim() == 0 || input.size(-1) != weight.size(1)) {
      return epilogue_.Apply(at::linear(input, weight, bias_), residual);
    }
    at::DimVector sizes(input.sizes());
    sizes.back() = weight.size(0);
    if (!residual) return Multiply(input, sizes, nullptr, epilogue_.activation);
    if (IsPlainFloat(*residual) && residual->is_contiguous() && residual->sizes() == at::IntArrayRef(sizes)) {
      return Multiply(input, sizes, residual->const_data_ptr<float>(), epilogue_.activation);
    }
    return epilogue_.Apply(Multiply(input, sizes, nullptr, Activation::kNone), residual);
  }

 private:
  at::Tensor Multiply(const at::Tensor& input, at::IntArrayRef sizes, const float* residual,
                      Activation activation) const {
    const c10::MaybeOwned<at::Tensor> dense = input.expect_contiguous();
    at::Tensor output = at::detail::empty_cpu(sizes, at::kFloat);
    if (output.numel() == 0) return output;
    const int64_t depth = input.size(-1);
    const MatrixProduct product{dense->const_data_ptr<float>(),
                                panels_->packed.const_data_ptr<float>(),
                                padded_bias_.const_data_ptr<float>(),
                                residual,
                                output.mutable_data_ptr<float>(),
                                input.numel() / depth,
                                depth,
                                sizes.back(),
                                activation};
    const int64_t panels = panels_->packed.size(0);
    int64_t blocks = CeilDivide(product.rows, std::max<int64_t>(kBlockFloats / depth, 48));
    // With few panels, the threads share the rows instead.
    if (panels < at::get_num_threads())
      blocks = std::max(blocks, std::min<int64_t>(at::get_num_threads(), product.rows / 6));
    const int64_t task_work = (product.rows / blocks + kRowsOfReading) * depth * panels_->kernel.panel_width;
    at::parallel_for(0, blocks * panels, CeilDivide(kMinSharedWork, task_work), [&](int64_t first, int64_t end) {
      for (int64_t task = first; task < end; ++task) {
        const int64_t block = task / panels;
        panels_->kernel.multiply(product, task % panels, product.rows * block / blocks,
                                 product.rows * (block + 1) / blocks);
      }
    });
    return output;
  }

  const std::shared_ptr<const Panels> panels_;
  const std::optional<at::Tensor> bias_;
  const at::Tensor padded_bias_;
  const Epilogue epilogue_;
};

}  // namespace

std::unique_ptr<Layer> PackLinear(const at::Tensor& weight, const std::optional<at::Tensor>& bias, Epilogue epilogue) {
  const GemmKernel* kernel = ChosenGemmKernel();
  if (kernel == nullptr || !IsPlainFloat(weight) || weight.dim() != 2 || weight.numel() == 0) return {};
  if (bias && (!IsPlainFloat(*bias) || bias->sizes() != at::IntArrayRef{weight.size(0)})) return {};
  const int64_t padding =
      (CeilDivide(weight.size(0), kernel->panel_width) * kernel->panel_width - weight.size(0)) * weight.size(1);
  if (padding > std::max(kFreePadding, weight.numel() / 4)) return {};
  return std::make_unique<PackedLinear>(*kernel, weight, bias, epilogue);
}

}  // namespace ltn
