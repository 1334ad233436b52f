#include <memory>
#include <utility>
#include <vector>

#include "engine/kernels/convolution/methods.h"
#include "engine/kernels/gemm/multiply.h"

namespace ltn {
namespace {

class Direct : public ConvolutionMethod {
 public:
  Direct(std::shared_ptr<const PackedWeight> weight, const Window& window, int64_t groups)
      : weight_(std::move(weight)),
        window_(window),
        groups_(groups),
        zeros_(weight_->depth() / window.down.size / window.across.size) {}

  at::Tensor Weight() const override { return weight_->Unpack().permute({0, 3, 1, 2}); }

  const Panels* PointwiseWeight() const override {
    const auto is_point = [](const WindowAxis& axis) {
      return axis.size * axis.stride == 1 && axis.padding + axis.padding_after == 0;
    };
    return groups_ == 1 && is_point(window_.down) && is_point(window_.across) ? weight_.get() : nullptr;
  }

  void Run(const at::Tensor& given, Sides sides, const Destination& to) override {
    const auto [down, across] = window_;
    const bool has_edges = PrefersEdges(given);
    const at::Tensor images = Readable(given, has_edges);
    const Edges edges{window_, images.size(2), images.size(3), zeros_.data()};
    const int64_t inputs = images.size(1) / groups_, line = images.stride(2), pixel = images.stride(3);
    // A line of a window is contiguous in memory, unless dilation or other channels separate its pixels.
    const int64_t pixels_in_run = !has_edges && pixel == inputs && across.dilation == 1 ? across.size : 1;
    std::vector<int64_t> run_starts;
    for (int64_t y = 0; y < down.size; ++y) {
      for (int64_t x = 0; x < across.size; x += pixels_in_run)
        run_starts.push_back(y * down.dilation * line + x * across.dilation * pixel);
    }
    Rows windows{FloatsOf(images) - (has_edges ? down.padding * line + across.padding * pixel : 0),
                 images.size(0) * sides.height * sides.width,
                 across.stride * pixel,
                 pixels_in_run * inputs,
                 static_cast<int64_t>(run_starts.size()),
                 nullptr,
                 sides.width,
                 sides.height,
                 down.stride * line,
                 images.stride(0)};
    // If all windows are evenly spaced, as with a 1 x 1 kernel, they are plain matrix rows.
    if (!has_edges && (sides.height == 1 || windows.line_stride == sides.width * windows.stride) &&
        (images.size(0) == 1 || windows.image_stride == sides.height * sides.width * windows.stride))
      windows.width = 0;
    if (!has_edges && windows.runs == 1 && groups_ == 1) return Multiply(windows, *weight_, to);
    const int64_t panels = weight_->count();
    LaunchPanels(windows.count, groups_ * panels, weight_->depth(),
                 [=, this](int64_t panel, int64_t first, int64_t end) {
                   const int64_t group = panel / panels;
                   Product product = weight_->Times(windows, Shifted(to, 0, group * weight_->columns()), group);
                   product.rows.data += group * inputs;
                   product.rows.run_starts = run_starts.data();
                   product.rows.edges = has_edges ? &edges : nullptr;
                   ChosenKernels()->multiply(product, panel % panels, first, end);
                 });
  }

 private:
  double PaddedShare(const at::Tensor& images) const {
    const auto share = [](double size, const WindowAxis& axis) {
      return (size + axis.padding + axis.padding_after) / size;
    };
    return share(images.size(2), window_.down) * share(images.size(3), window_.across);
  }

  // Edges save a padded copy and some products with zero, but cut each window into short runs.
  bool PrefersEdges(const at::Tensor& images) const {
    constexpr int64_t kMinInputs = 16, kMaxTaps = 64;
    const double share = PaddedShare(images);
    return share > 1 && window_.down.size * window_.across.size <= kMaxTaps &&
           (std::ssize(zeros_) >= kMinInputs || share > 2);
  }

  // The images with adjacent channels, and with their padding unless they have edges. A slice of channels is read where
  // it lies.
  at::Tensor Readable(const at::Tensor& images, bool has_edges) const {
    const auto [down, across] = window_;
    if (!has_edges && PaddedShare(images) > 1)
      return Padded(images, {0, 0, down.padding, across.padding}, {0, 0, down.padding_after, across.padding_after}, 0,
                    ChannelsLast(4));
    return images.stride(1) == 1 ? images : ToChannelsLast(images);
  }

  const std::shared_ptr<const PackedWeight> weight_;
  const Window window_;
  const int64_t groups_;
  // As many as a group has inputs.
  const std::vector<float> zeros_;
};

}  // namespace

std::unique_ptr<ConvolutionMethod> DirectConvolution(std::shared_ptr<const PackedWeight> weight, const Window& window,
                                                     int64_t groups) {
  return std::make_unique<Direct>(std::move(weight), window, groups);
}

}  // namespace ltn
