// Depthwise convolution of a channels-last image.
#include "engine/kernels/vector/isa.h"

namespace ltn::LTN_ISA {
namespace {

// Enough independent sums to keep the multipliers busy.
constexpr int kPixelsAtOnce = 8;

// Computes one vector of channels for several adjacent pixels. Only the kAtBorder version checks for padding.
template <int kPixels, bool kAtBorder>
LTN_INLINE void SumPixels(const Image& image, const Window& window, const float* weights, int64_t line, int64_t first,
                          int64_t channel, int64_t count, float* tile) {
  const auto [down, across] = window;
  const int64_t channels = image.channels, apart = across.stride * channels;
  Floats sums[kPixels] = {};
  for (int64_t tap_y = 0; tap_y < down.size; ++tap_y) {
    const int64_t y = line * down.stride - down.padding + tap_y * down.dilation;
    if (y < 0 || y >= image.height) continue;
    for (int64_t tap_x = 0; tap_x < across.size; ++tap_x) {
      const Floats weight = Load(weights + (tap_y * across.size + tap_x) * channels + channel, count);
      const int64_t x = first * across.stride - across.padding + tap_x * across.dilation;
      const int64_t offset = (y * image.width + x) * channels + channel;
      LTN_UNROLLED for (int pixel = 0; pixel < kPixels; ++pixel) {
        if (kAtBorder && static_cast<uint64_t>(x + pixel * across.stride) >= static_cast<uint64_t>(image.width))
          continue;
        sums[pixel] += weight * Load(image.data + (offset + pixel * apart), count);
      }
    }
  }
  LTN_UNROLLED for (int pixel = 0; pixel < kPixels; ++pixel) Store(tile + pixel * kPanelWidth, sums[pixel]);
}

// Like SumPixels, for a window whose width and stride are compile-time constants. Each input is loaded only once.
template <int kPixels, int kSize, int kStride>
[[gnu::noinline]] void SlidePixels(const Image& image, const Window& window, const float* weights, int64_t line,
                                   int64_t first, int64_t channel, float* tile) {
  const WindowAxis& down = window.down;
  const int64_t channels = image.channels, width = image.width, left = first * kStride - window.across.padding;
  Floats sums[kPixels] = {};
  for (int64_t tap_y = 0; tap_y < down.size; ++tap_y) {
    const int64_t y = line * down.stride - down.padding + tap_y * down.dilation;
    if (y < 0 || y >= image.height) continue;
    Floats taps[kSize];
    LTN_UNROLLED for (int tap = 0; tap < kSize; ++tap) taps[tap] =
        Load(weights + (tap_y * kSize + tap) * channels + channel);
    int64_t offset = (y * width + left) * channels + channel;
    _Pragma("GCC unroll 32") for (int x = 0; x < (kPixels - 1) * kStride + kSize; ++x, offset += channels) {
      if (static_cast<uint64_t>(left + x) >= static_cast<uint64_t>(width)) [[unlikely]]
        continue;
      const Floats input = Load(image.data + offset);
      LTN_UNROLLED for (int tap = 0; tap < kSize; ++tap) {
        if (x >= tap && (x - tap) % kStride == 0 && (x - tap) / kStride < kPixels)
          sums[(x - tap) / kStride] += taps[tap] * input;
      }
    }
  }
  LTN_UNROLLED for (int pixel = 0; pixel < kPixels; ++pixel) Store(tile + pixel * kPanelWidth, sums[pixel]);
}

// The SlidePixels specialization for this window, or null if there is none.
template <int kPixels>
auto SpecializationFor(const WindowAxis& across) -> decltype(&SlidePixels<kPixelsAtOnce, 3, 1>) {
  if constexpr (kPixels + 1 >= kPixelsAtOnce) {
    if (across.dilation > 1 || across.stride > 2) return nullptr;
    if (across.size == 3) return across.stride == 1 ? SlidePixels<kPixels, 3, 1> : SlidePixels<kPixels, 3, 2>;
    if (across.size == 5) return across.stride == 1 ? SlidePixels<kPixels, 5, 1> : SlidePixels<kPixels, 5, 2>;
    if (across.size == 7 && across.stride == 1) return SlidePixels<kPixels, 7, 1>;
  }
  return nullptr;
}

template <int kPixels, bool kAtBorder>
[[gnu::noinline]] void DepthwisePixels(const Image& image, const Window& window, const float* weights, int64_t line,
                                       int64_t first, int64_t row, const Destination& to) {
  alignas(64) float tile[kPixels * kPanelWidth];
  const auto specialized = SpecializationFor<kPixels>(window.across);
  for (int64_t start = 0; start < image.channels; start += kPanelWidth) {
    const int64_t end = Min(start + kPanelWidth, image.channels);
    FetchDestination(kPixels, end - start, row, start, to);
    int64_t channel = start;
    for (; channel + kLanes <= end; channel += kLanes) {
      float* sums = tile + channel - start;
      specialized != nullptr
          ? specialized(image, window, weights, line, first, channel, sums)
          : SumPixels<kPixels, kAtBorder>(image, window, weights, line, first, channel, kLanes, sums);
    }
    if (channel < end)
      SumPixels<kPixels, true>(image, window, weights, line, first, channel, end - channel, tile + channel - start);
    Finish(tile, kPanelWidth, kPixels, end - start, row, start, to);
  }
}

void Depthwise(const Image& image, const Window& window, const float* weights, int64_t line, int64_t width,
               const Destination& to) {
  const WindowAxis& across = window.across;
  for (int64_t first = 0, left = CeilDivide(width, kPixelsAtOnce); left > 0; --left) {
    const int64_t pixels = CeilDivide(width - first, left);
    const int64_t leftmost = first * across.stride - across.padding;
    const int64_t rightmost = leftmost + (pixels - 1) * across.stride + (across.size - 1) * across.dilation;
    WithFixed<kPixelsAtOnce>(pixels, [&](auto fixed) {
      const auto sum = leftmost < 0 || rightmost >= image.width ? DepthwisePixels<fixed.value, true>
                                                                : DepthwisePixels<fixed.value, false>;
      sum(image, window, weights, line, first, line * width + first, to);
    });
    first += pixels;
  }
}

}  // namespace

void AddDepthwise(VectorKernels& kernels) { kernels.depthwise = Depthwise; }

}  // namespace ltn::LTN_ISA
