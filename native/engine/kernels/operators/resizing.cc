// `interpolate`. The positions are those that LibTorch's own kernels compute.
#include <ATen/native/UpSample.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "engine/kernels/operators/pixels.h"

namespace ltn::own {
namespace {

struct ResizedAxis {
  int64_t from = 1;
  int64_t to = 1;
  std::optional<double> scale;
};

// The arguments are the input and its new sizes, and from `first_scale` on the scales. One overload has a list of
// scales in place of the sizes, and the other a scale for each axis beside them.
std::optional<std::array<ResizedAxis, 2>> ReadAxes(Arguments arguments, int axes, size_t first_scale) {
  constexpr double kMaxSize = 1 << 22;
  const at::Tensor& x = arguments[0].toTensor();
  const c10::IValue &sizes = arguments[1], &scales = arguments[first_scale];
  if (!Pixels::Takes(x, axes) || sizes.isNone() != scales.isList()) return std::nullopt;
  const auto given = (sizes.isNone() ? scales : sizes).toListRef();
  if (std::ssize(given) != axes) return std::nullopt;
  std::array<ResizedAxis, 2> both;
  for (int index = 0; index < axes; ++index) {
    ResizedAxis& axis = both[index + 2 - axes];
    axis.from = x.size(index + 2);
    if (sizes.isNone())
      axis.scale = given[index].toDouble();
    else if (first_scale + index < arguments.size())
      axis.scale = arguments[first_scale + index].toOptional<double>();
    const double size = axis.scale ? axis.from * *axis.scale : given[index].toInt();
    if (!sizes.isNone() && size != given[index].toInt()) return std::nullopt;
    // Where a scale is not exactly the ratio of the sizes, LibTorch's kernels disagree with each other.
    if (!(size >= 1 && size <= kMaxSize) || size != std::floor(size)) return std::nullopt;
    axis.to = size;
  }
  return both;
}

std::vector<int64_t> NearestPositions(const ResizedAxis& axis) {
  std::vector<int64_t> positions(axis.to);
  for (int64_t index = 0; index < axis.to; ++index)
    positions[index] = at::native::nearest_idx(index, axis.from, axis.to, axis.scale);
  return positions;
}

// The two positions that an output lies between, and their weights.
using Neighbours = std::pair<std::array<int64_t, 2>, std::array<float, 2>>;

std::vector<Neighbours> LinearPositions(const ResizedAxis& axis, bool aligns_corners) {
  const float ratio = at::native::area_pixel_compute_scale<float>(axis.from, axis.to, aligns_corners, axis.scale);
  std::vector<Neighbours> all(axis.to);
  for (int64_t index = 0; index < axis.to; ++index) {
    // LibTorch's vector kernels are compiled to round this once. Far along an axis, the last bit of a position matters.
    const float position = axis.from == axis.to ? index
                           : aligns_corners     ? ratio * index
                                                : std::max(std::fma(ratio, index + 0.5f, -0.5f), 0.f);
    const int64_t before = std::min<int64_t>(position, axis.from - 1);
    const float weight = std::min(position - before, 1.f);
    all[index] = {{before, axis.from == axis.to ? before : std::min(before + 1, axis.from - 1)}, {1 - weight, weight}};
  }
  return all;
}

}  // namespace

template <int kAxes>
at::Tensor ResizeNearest(Arguments arguments) {
  const at::Tensor& x = arguments[0].toTensor();
  const auto axes = ReadAxes(arguments, kAxes, 2);
  if (!axes) return {};
  const auto& [down, across] = *axes;
  return ForEachPixel(x, down.to, across.to, 1,
                      [from = Pixels(x), lines = NearestPositions(down), columns = NearestPositions(across),
                       copy = ChosenKernels()->copy](int64_t image, int64_t y, int64_t x, float* to) {
                        copy({from.At(image, lines[y], columns[x]), 0, 1}, 1, from.channels, to, 0);
                      });
}

template <int kAxes>
at::Tensor ResizeLinear(Arguments arguments) {
  const at::Tensor& x = arguments[0].toTensor();
  const auto axes = ReadAxes(arguments, kAxes, 3);
  if (!axes) return {};
  const auto& [down, across] = *axes;
  const bool aligns = arguments[2].toBool();
  return ForEachPixel(
      x, down.to, across.to, 2 * kAxes,
      [from = Pixels(x), lines = LinearPositions(down, aligns), columns = LinearPositions(across, aligns),
       blend = ChosenKernels()->blend](int64_t image, int64_t y, int64_t x, float* to) {
        const float* corners[2 * kAxes];
        float weights[2 * kAxes];
        for (int corner = 0; corner < 2 * kAxes; ++corner) {
          corners[corner] = from.At(image, lines[y].first[corner / 2], columns[x].first[corner % 2]);
          weights[corner] = lines[y].second[corner / 2] * columns[x].second[corner % 2];
        }
        blend(corners, weights, 2 * kAxes, from.channels, to);
      });
}

template at::Tensor ResizeNearest<1>(Arguments);
template at::Tensor ResizeNearest<2>(Arguments);
template at::Tensor ResizeLinear<1>(Arguments);
template at::Tensor ResizeLinear<2>(Arguments);

}  // namespace ltn::own
