// One matrix product gives what each input pixel contributes through each tap of the window. Each output pixel then
// adds up the contributions that land on it.
#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "engine/kernels/convolution/methods.h"
#include "engine/kernels/gemm/multiply.h"

namespace ltn {
namespace {

// Calls use(input, tap) for each pair along one axis that lands on this output.
template <class Use>
void ForEachSource(int64_t output, int64_t inputs, const WindowAxis& axis, const Use& use) {
  const int64_t reach = output + axis.padding;
  if (axis.dilation == 1) {
    for (int64_t input = reach / axis.stride, tap = reach % axis.stride; input >= 0 && tap < axis.size;
         --input, tap += axis.stride) {
      if (input < inputs) use(input, tap);
    }
    return;
  }
  for (int64_t tap = 0, rest = reach; tap < axis.size && rest >= 0; ++tap, rest -= axis.dilation) {
    if (rest % axis.stride == 0 && rest / axis.stride < inputs) use(rest / axis.stride, tap);
  }
}

class Transposed : public ConvolutionMethod {
 public:
  Transposed(std::shared_ptr<const PackedWeight> weight, const Window& window)
      : weight_(std::move(weight)),
        window_(window),
        channels_(weight_->columns() / window.down.size / window.across.size) {}

  at::Tensor Weight() const override {
    return weight_->Unpack().view({window_.down.size, window_.across.size, channels_, -1}).permute({3, 2, 0, 1});
  }

  void Run(const at::Tensor& given, Sides sides, const Destination& to) override {
    const at::Tensor dense = ToChannelsLast(given);
    const Images images(dense);
    const int64_t pixels = images.first.height * images.first.width, outputs = sides.height * sides.width;
    const at::Tensor contributions = NewFloats({pixels, weight_->columns()});
    const Image from{FloatsOf(contributions), images.first.height, images.first.width, weight_->columns()};
    for (int64_t image = 0; image < images.count; ++image) {
      Multiply(DenseRows(images[image].data, pixels, weight_->depth()), *weight_,
               {contributions.mutable_data_ptr<float>(), weight_->columns()});
      Launch(outputs, (contributions.numel() / outputs + channels_ + 32) * kWorkOfNumber / 2,
             [=, this, own = Shifted(to, image * outputs, 0)](int64_t first, int64_t end) {
               AddUp(from, sides, first, end, own);
             });
    }
  }

 private:
  void AddUp(const Image& from, Sides sides, int64_t first, int64_t end, const Destination& to) const {
    constexpr int64_t kPixelsAtOnce = 16;
    const VectorKernels& kernels = *ChosenKernels();
    const Scratch sums(kPixelsAtOnce * channels_);
    c10::SmallVector<const float*, 16> lines, terms;
    for (int64_t count; first < end; first += count) {
      const int64_t x = first % sides.width;
      count = std::min({kPixelsAtOnce, end - first, sides.width - x});
      lines.clear();
      ForEachSource(first / sides.width, from.height, window_.down, [&](int64_t y, int64_t tap) {
        lines.push_back(from.data + y * from.width * from.channels + tap * window_.across.size * channels_);
      });
      for (int64_t pixel = 0; pixel < count; ++pixel) {
        terms.clear();
        ForEachSource(x + pixel, from.width, window_.across, [&](int64_t input, int64_t tap) {
          for (const float* line : lines) terms.push_back(line + input * from.channels + tap * channels_);
        });
        kernels.blend(terms.data(), nullptr, terms.size(), channels_, sums.data() + pixel * channels_);
      }
      kernels.finish(sums.data(), channels_, count, channels_, first, 0, to);
    }
  }

  const std::shared_ptr<const PackedWeight> weight_;
  const Window window_;
  const int64_t channels_;
};

}  // namespace

std::unique_ptr<ConvolutionMethod> TransposedConvolution(std::shared_ptr<const PackedWeight> weight,
                                                         const Window& window) {
  return std::make_unique<Transposed>(std::move(weight), window);
}

}  // namespace ltn
