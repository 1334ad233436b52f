#include <algorithm>
#include <array>
#include <vector>

#include "engine/kernels/operators/pixels.h"

namespace ltn::own {
namespace {

// The inputs of one output along one axis.
struct Span {
  int64_t first;
  int64_t count;
  // What the axis contributes to the divisor of an average.
  int64_t divisor;
};
using Spans = std::vector<Span>;

// Reads one field of both axes. A list may have one number for all its axes.
bool ReadPair(const c10::IValue& list, int axes, int64_t least, Window& window, int64_t WindowAxis::* part) {
  constexpr int64_t kMax = 1 << 20;
  const at::DimVector numbers = list.toDimVector();
  if (numbers.empty() || std::ssize(numbers) > axes || std::ranges::min(numbers) < least ||
      std::ranges::max(numbers) > kMax)
    return false;
  if (axes == 2) window.down.*part = numbers.front();
  window.across.*part = numbers.back();
  return true;
}

// The arguments begin with the input, the window's size, its stride and its padding.
std::optional<Window> ReadWindow(Arguments arguments, int axes) {
  Window window{{1, 1, 0, 1}, {1, 1, 0, 1}};
  const bool is_read =
      Pixels::Takes(arguments[0].toTensor(), axes) && ReadPair(arguments[1], axes, 1, window, &WindowAxis::size) &&
      ReadPair(arguments[arguments[2].toListRef().empty() ? 1 : 2], axes, 1, window, &WindowAxis::stride) &&
      ReadPair(arguments[3], axes, 0, window, &WindowAxis::padding);
  const auto is_valid = [](const WindowAxis& axis) { return axis.padding <= axis.size / 2; };
  return is_read && is_valid(window.down) && is_valid(window.across) ? std::optional(window) : std::nullopt;
}

// Empty unless a whole window fits the padded input.
Spans SlidingSpans(int64_t size, const WindowAxis& axis, bool rounds_up, bool counts_padding) {
  const int64_t slack = size + 2 * axis.padding - axis.size;
  if (slack < 0) return {};
  Spans spans;
  const int64_t last = (rounds_up ? CeilDivide(slack, axis.stride) : slack / axis.stride) * axis.stride - axis.padding;
  for (int64_t start = -axis.padding; start <= last && start < size; start += axis.stride) {
    const int64_t first = std::max<int64_t>(start, 0), count = std::min(start + axis.size, size) - first;
    spans.push_back({first, count, counts_padding ? std::min(axis.size, size + axis.padding - start) : count});
  }
  return spans;
}

Spans AdaptiveSpans(int64_t size, int64_t outputs) {
  Spans spans;
  for (int64_t index = 0; index < outputs; ++index) {
    const int64_t first = index * size / outputs, count = CeilDivide((index + 1) * size, outputs) - first;
    spans.push_back({first, count, count});
  }
  return spans;
}

at::Tensor Pool(const at::Tensor& x, const Spans& down, const Spans& across, bool averages) {
  if (down.empty() || across.empty()) return {};
  const int64_t reads = down[down.size() / 2].count * across[across.size() / 2].count;
  return ForEachPixel(x, down.size(), across.size(), reads,
                      [=, from = Pixels(x), kernels = ChosenKernels()](int64_t image, int64_t y, int64_t x, float* to) {
                        const Patch patch{from.At(image, down[y].first, across[x].first),
                                          down[y].count,
                                          from.line_stride,
                                          across[x].count,
                                          from.pixel_stride,
                                          from.channels};
                        averages ? kernels->sum_of_patch(patch, down[y].divisor * across[x].divisor, to)
                                 : kernels->max_of_patch(patch, to);
                      });
}

at::Tensor SlidingPool(const at::Tensor& x, const Window& window, bool rounds_up, bool averages, bool counts_padding) {
  const Pixels from(x);
  return Pool(x, SlidingSpans(from.height, window.down, rounds_up, counts_padding),
              SlidingSpans(from.width, window.across, rounds_up, counts_padding), averages);
}

}  // namespace

template <int kAxes>
at::Tensor MaxPool(Arguments arguments) {
  auto window = ReadWindow(arguments, kAxes);
  const bool is_dense = window && ReadPair(arguments[4], kAxes, 1, *window, &WindowAxis::dilation) &&
                        window->down.dilation == 1 && window->across.dilation == 1;
  return is_dense ? SlidingPool(arguments[0].toTensor(), *window, arguments[5].toBool(), false, false) : at::Tensor();
}

template <int kAxes>
at::Tensor AveragePool(Arguments arguments) {
  const auto window = ReadWindow(arguments, kAxes);
  if (!window || (kAxes == 2 && !arguments[6].isNone())) return {};
  return SlidingPool(arguments[0].toTensor(), *window, arguments[4].toBool(), true, arguments[5].toBool());
}

template <int kAxes>
at::Tensor AdaptiveAveragePool(Arguments arguments) {
  const at::Tensor& x = arguments[0].toTensor();
  const at::DimVector sizes = arguments[1].toDimVector();
  Window window{{1, 1, 0, 1}, {1, 1, 0, 1}};
  if (!HasFloats(x) || x.dim() != kAxes + 2 || sizes.size() != kAxes ||
      !ReadPair(arguments[1], kAxes, 1, window, &WindowAxis::size))
    return {};
  if (window.down.size * window.across.size == 1) return MeanOfPixels(x);
  if (!Pixels::Takes(x, kAxes)) return {};
  const Pixels from(x);
  return Pool(x, AdaptiveSpans(from.height, window.down.size), AdaptiveSpans(from.width, window.across.size), true);
}

template at::Tensor MaxPool<1>(Arguments);
template at::Tensor MaxPool<2>(Arguments);
template at::Tensor AveragePool<1>(Arguments);
template at::Tensor AveragePool<2>(Arguments);
template at::Tensor AdaptiveAveragePool<1>(Arguments);
template at::Tensor AdaptiveAveragePool<2>(Arguments);

}  // namespace ltn::own
