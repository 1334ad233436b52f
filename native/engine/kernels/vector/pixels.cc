// Kernels that combine several pixels of a channels-last image into one. A vector holds consecutive channels.
#include "engine/kernels/vector/isa.h"

namespace ltn::LTN_ISA {
namespace {

constexpr int kMostVectors = 4;

// Calls use(Fixed<vectors>, first channel, channels in the last vector) to cover the channels.
template <class Use>
LTN_INLINE void ForStripsOfChannels(int64_t channels, const Use& use) {
  int64_t at = 0;
  for (; at + kMostVectors * kLanes <= channels; at += kMostVectors * kLanes) use(Fixed<kMostVectors>(), at, kLanes);
  if (at == channels) return;
  WithFixed<kMostVectors>(CeilDivide(channels - at, kLanes),
                          [&](auto vectors) { use(vectors, at, channels - at - (vectors.value - 1) * kLanes); });
}

#define LTN_STRIP [&](auto vectors, int64_t at, int64_t last) __attribute__((always_inline))
#define LTN_EACH_VECTOR                                                                          \
  LTN_UNROLLED for (int64_t v = 0, count = vectors.value > 1 ? kLanes : last; v < vectors.value; \
                    ++v, count = v + 1 < vectors.value ? kLanes : last)

void MaxOfPatch(const Patch& patch, float* output) {
  ForStripsOfChannels(
      patch.channels, LTN_STRIP {
        Floats largest[kMostVectors];
        LTN_UNROLLED for (Floats& each : largest) each = Splat(-kInfinity);
        for (int64_t y = 0; y < patch.lines; ++y) {
          const float* pixel = patch.data + y * patch.line_stride + at;
          for (int64_t x = 0; x < patch.pixels; ++x, pixel += patch.pixel_stride) {
            LTN_EACH_VECTOR {
              const Floats value = Load(pixel + v * kLanes, count);
              largest[v] = value != value ? value : Max(value, largest[v]);
            }
          }
        }
        LTN_EACH_VECTOR Store(output + at + v * kLanes, largest[v], count);
      });
}

// A long float accumulation loses the low digits of its terms, so the terms are summed in blocks. The blocks' sums are
// added by Kahan's method, which carries each addition's error into the next.
template <int kVectors, class Term>
LTN_INLINE void SumOverPatch(const Patch& patch, Fixed<kVectors> vectors, int64_t at, int64_t last, Floats* total,
                             const Term& term) {
  constexpr int64_t kTermsInBlock = 64;
  Floats block[kVectors] = {}, sum[kVectors] = {};
  int64_t room = kTermsInBlock;
  for (int64_t y = 0; y < patch.lines; ++y) {
    const float* pixel = patch.data + y * patch.line_stride + at;
    for (int64_t x = 0; x < patch.pixels; ++x, pixel += patch.pixel_stride) {
      LTN_EACH_VECTOR block[v] += term(Load(pixel + v * kLanes, count), v);
      if (--room > 0) continue;
      room = kTermsInBlock;
      LTN_UNROLLED for (int v = 0; v < kVectors; ++v) {
        const Floats next = sum[v] + block[v];
        block[v] = next - next == 0.f ? block[v] - (next - sum[v]) : Floats{};
        sum[v] = next;
      }
    }
  }
  LTN_UNROLLED for (int v = 0; v < kVectors; ++v) total[v] = sum[v] + block[v];
}

void SumOfPatch(const Patch& patch, float divisor, float* output) {
  ForStripsOfChannels(
      patch.channels, LTN_STRIP {
        Floats sums[kMostVectors];
        SumOverPatch(patch, vectors, at, last, sums, [](Floats value, int64_t) { return value; });
        LTN_EACH_VECTOR Store(output + at + v * kLanes, sums[v] / divisor, count);
      });
}

void DeviationsOfPatch(const Patch& patch, const float* means, float* output) {
  ForStripsOfChannels(
      patch.channels, LTN_STRIP {
        Floats mean[kMostVectors], sums[kMostVectors];
        LTN_EACH_VECTOR mean[v] = Load(means + at + v * kLanes, count);
        SumOverPatch(patch, vectors, at, last, sums,
                     [&](Floats value, int64_t v) { return (value - mean[v]) * (value - mean[v]); });
        LTN_EACH_VECTOR Store(output + at + v * kLanes, sums[v], count);
      });
}

void Blend(const float* const* pixels, const float* weights, int64_t terms, int64_t channels, float* output) {
  ForStripsOfChannels(
      channels, LTN_STRIP {
        Floats sums[kMostVectors] = {};
        for (int64_t term = 0; term < terms; ++term) {
          const Floats weight = Splat(weights != nullptr ? weights[term] : 1);
          LTN_EACH_VECTOR sums[v] += weight * Load(pixels[term] + at + v * kLanes, count);
        }
        LTN_EACH_VECTOR Store(output + at + v * kLanes, sums[v], count);
      });
}

#undef LTN_STRIP
#undef LTN_EACH_VECTOR

}  // namespace

void AddPixelKernels(VectorKernels& kernels) {
  kernels.max_of_patch = MaxOfPatch;
  kernels.sum_of_patch = SumOfPatch;
  kernels.deviations_of_patch = DeviationsOfPatch;
  kernels.blend = Blend;
}

}  // namespace ltn::LTN_ISA
