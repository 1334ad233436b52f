// The transforms of Winograd's convolution, for channels-last images. A vector holds consecutive channels of one pixel.
#include "engine/kernels/vector/isa.h"

namespace ltn::LTN_ISA {
namespace {

// Winograd's method treats inputs and weights as polynomials, evaluates them at 0, ±near, ±far and infinity, multiplies
// the values, and interpolates the products. The constants below rely on near² = 0.5 and far² = 2.
constexpr auto kNear = static_cast<float>(kWinogradNear), kFar = static_cast<float>(kWinogradFar);

// The input transform along one axis, in place, on six vectors with a stride of `apart`.
LTN_INLINE void TransformSix(Floats* d, int apart) {
  const Floats d0 = d[0], d1 = d[apart], d2 = d[2 * apart], d3 = d[3 * apart], d4 = d[4 * apart], d5 = d[5 * apart];
  const Floats near_even = d4 - 2.f * d2, near_odd = d3 - 2.f * d1;
  const Floats far_even = d4 - 0.5f * d2, far_odd = d3 - 0.5f * d1;
  d[0] = d0 - 2.5f * d2 + d4;
  d[apart] = near_even + kNear * near_odd;
  d[2 * apart] = near_even - kNear * near_odd;
  d[3 * apart] = far_even + kFar * far_odd;
  d[4 * apart] = far_even - kFar * far_odd;
  d[5 * apart] = d1 - 2.5f * d3 + d5;
}

// The output transform along one axis, in place, from six products to four outputs.
LTN_INLINE void InterpolateSix(Floats* m, int apart) {
  const Floats near_sum = m[apart] + m[2 * apart], near_gap = m[apart] - m[2 * apart];
  const Floats far_sum = m[3 * apart] + m[4 * apart], far_gap = m[3 * apart] - m[4 * apart];
  m[0] += near_sum + far_sum;
  m[apart] = kNear * near_gap + kFar * far_gap;
  m[2 * apart] = 0.5f * near_sum + 2.f * far_sum;
  m[3 * apart] = m[5 * apart] + 0.5f * kNear * near_gap + 2.f * kFar * far_gap;
}

constexpr int kSide = kWinogradInputs;

// A float's absolute value as integer bits, which order as the floats do, with NaN the largest.
LTN_INLINE Ints Magnitude(Floats x) { return reinterpret_cast<Ints>(x) & INT32_MAX; }

LTN_INLINE float LargestMagnitude(Ints x) {
  const Floats finite = reinterpret_cast<Floats>(Min(x, Magnitude(Splat(kInfinity))));
  return Largest(finite);
}

// Whether a tile is free of outliers. Every input contributes to all of a tile's outputs and cancels only up to
// rounding, so the error is proportional to the largest input. Each output's window must hold an input near that size.
LTN_INLINE bool HasNoOutliers(const Ints* magnitudes, int64_t height, int64_t width) {
  constexpr float kMaxRatio = 32;
  // Far enough below the largest float that the transforms cannot overflow.
  constexpr float kMaxMagnitude = 1e24f;
  Ints across[kSide][kWinogradOutputs], all{};
  for (int row = 0; row < kSide; ++row) {
    const Ints* line = magnitudes + row * kSide;
    LTN_UNROLLED for (int x = 0; x < kWinogradOutputs; ++x) across[row][x] =
        Max(Max(line[x], line[x + 1]), line[x + 2]);
    all = Max(all, Max(across[row][0], across[row][kWinogradOutputs - 1]));
  }
  const float largest = LargestMagnitude(all);
  bool has_no_outliers = largest < kMaxMagnitude;
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t x = 0; x < width; ++x)
      has_no_outliers &=
          largest <= kMaxRatio * LargestMagnitude(Max(Max(across[y][x], across[y + 1][x]), across[y + 2][x]));
  }
  return has_no_outliers;
}

bool WinogradInput(const Image& given, int64_t top, int64_t left, int64_t height, int64_t width,
                   const float* importance, float* transformed, int64_t plane) {
  const Image image = given;
  Ints magnitudes[kSide * kSide] = {};
  for (int64_t channel = 0; channel < image.channels; channel += kLanes) {
    const int64_t count = image.channels - channel;
    const Floats weight = Load(importance + channel, count);
    Floats tile[kSide * kSide];
    for (int row = 0; row < kSide; ++row) {
      const int64_t y = top + row;
      Floats line[kSide];
      LTN_UNROLLED for (int column = 0; column < kSide; ++column) {
        const int64_t x = left + column;
        const bool exists = y >= 0 && y < image.height && x >= 0 && x < image.width;
        line[column] = exists ? Load(image.data + (y * image.width + x) * image.channels + channel, count) : Floats{};
        Ints& largest = magnitudes[row * kSide + column];
        largest = Max(largest, Magnitude(line[column] * weight));
      }
      TransformSix(line, 1);
      LTN_UNROLLED for (int column = 0; column < kSide; ++column) tile[row * kSide + column] = line[column];
    }
    for (int column = 0; column < kSide; ++column) {
      TransformSix(tile + column, kSide);
      LTN_UNROLLED for (int row = 0; row < kSide; ++row) {
        Store(transformed + (row * kSide + column) * plane + channel, tile[row * kSide + column], count);
      }
    }
  }
  return HasNoOutliers(magnitudes, height, width);
}

void WinogradOutput(const float* sums, int64_t plane, int64_t channels, int64_t height, int64_t width, int64_t first,
                    int64_t line, const Destination& to) {
  alignas(64) float pixels[kWinogradOutputs][kWinogradOutputs * kPanelWidth];
  for (int64_t start = 0; start < channels; start += kPanelWidth) {
    const int64_t end = Min(start + kPanelWidth, channels);
    for (int64_t channel = start; channel < end; channel += kLanes) {
      Floats tile[kSide * kSide];
      for (int column = 0; column < kSide; ++column) {
        LTN_UNROLLED for (int row = 0; row < kSide; ++row) {
          tile[row * kSide + column] = Load(sums + (row * kSide + column) * plane + channel, end - channel);
        }
        InterpolateSix(tile + column, kSide);
      }
      for (int row = 0; row < kWinogradOutputs; ++row) {
        InterpolateSix(tile + row * kSide, 1);
        LTN_UNROLLED for (int column = 0; column < kWinogradOutputs; ++column) {
          Store(pixels[row] + column * kPanelWidth + channel - start, tile[row * kSide + column]);
        }
      }
    }
    for (int64_t row = 0; row < height; ++row)
      Finish(pixels[row], kPanelWidth, width, end - start, first + row * line, start, to);
  }
}

}  // namespace

void AddWinograd(VectorKernels& kernels) {
  kernels.winograd_input = WinogradInput;
  kernels.winograd_output = WinogradOutput;
}

}  // namespace ltn::LTN_ISA
