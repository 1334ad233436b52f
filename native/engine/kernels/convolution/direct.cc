#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "engine/kernels/convolution/methods.h"
#include "engine/kernels/gemm/multiply.h"

namespace ltn {
namespace {

at::Tensor WithBorder(const at::Tensor& images, int64_t above, int64_t beside) {
  if (above == 0 && beside == 0) return images;
  const int64_t channels = images.size(1), height = images.size(2), line = images.size(3) * channels;
  at::Tensor padded = NewChannelsLast(images.size(0), channels, height + 2 * above, images.size(3) + 2 * beside);
  const int64_t margin = beside * channels, lines = padded.size(2);
  const float* from = FloatsOf(images);
  float* start = padded.mutable_data_ptr<float>();
  ParallelForEach(images.size(0) * lines, line * kWorkOfNumber, [&](int64_t index) {
    const int64_t y = index % lines - above;
    float* to = start + index * (line + 2 * margin);
    if (y < 0 || y >= height) return static_cast<void>(std::fill_n(to, line + 2 * margin, 0));
    to = std::copy_n(from + (index / lines * height + y) * line, line, std::fill_n(to, margin, 0));
    std::fill_n(to, margin, 0);
  });
  return padded;
}

class Direct : public ConvolutionMethod {
 public:
  Direct(std::shared_ptr<const PackedWeight> weight, const Window& window, int64_t groups)
      : weight_(std::move(weight)), window_(window), groups_(groups) {}

  at::Tensor Weight() const override { return weight_->Unpack().permute({0, 3, 1, 2}); }

  void Run(const at::Tensor& images, const Destination& to) override {
    const auto [down, across] = window_;
    const at::Tensor padded = WithBorder(images, down.padding, across.padding);
    const int64_t channels = images.size(1), line = padded.size(3) * channels;
    // A line of a window is contiguous in memory, unless dilation or other groups' channels separate its pixels.
    const int64_t pixels_in_run = groups_ == 1 && across.dilation == 1 ? across.size : 1;
    std::vector<int64_t> run_starts;
    for (int64_t y = 0; y < down.size; ++y) {
      for (int64_t x = 0; x < across.size; x += pixels_in_run)
        run_starts.push_back(y * down.dilation * line + x * across.dilation * channels);
    }
    const int64_t height = OutputSize(images.size(2), down), width = OutputSize(images.size(3), across);
    Rows windows{FloatsOf(padded),
                 images.size(0) * height * width,
                 across.stride * channels,
                 pixels_in_run * channels / groups_,
                 static_cast<int64_t>(run_starts.size()),
                 run_starts.data(),
                 width,
                 height,
                 down.stride * line,
                 padded.size(2) * line};
    // If all windows are evenly spaced, as with a 1 x 1 kernel, they are plain matrix rows.
    if (windows.line_stride == width * windows.stride && windows.image_stride == height * windows.line_stride)
      windows.width = 0;
    const int64_t panels = weight_->count();
    ForEachPanelOfRows(windows.count, groups_ * panels, weight_->depth(),
                       [&](int64_t panel, int64_t first, int64_t end) {
                         const int64_t group = panel / panels;
                         Product product = weight_->Times(windows, Shifted(to, 0, group * weight_->columns()), group);
                         product.rows.data += group * channels / groups_;
                         ChosenKernels()->multiply(product, panel % panels, first, end);
                       });
  }

 private:
  const std::shared_ptr<const PackedWeight> weight_;
  const Window window_;
  const int64_t groups_;
};

}  // namespace

std::unique_ptr<ConvolutionMethod> DirectConvolution(std::shared_ptr<const PackedWeight> weight, const Window& window,
                                                     int64_t groups) {
  return std::make_unique<Direct>(std::move(weight), window, groups);
}

}  // namespace ltn
