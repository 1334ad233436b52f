// Convolution of a channels-last image in groups that are too narrow for a matrix product, such as a depthwise one.
// A vector holds consecutive output channels, and the window slides over several adjacent pixels at once.
#include "engine/kernels/vector/isa.h"

namespace ltn::LTN_ISA {
namespace {

// Enough independent sums to keep the multipliers busy.
constexpr int kMostPixels = 8;
constexpr int64_t kTileColumns = 128;
constexpr int64_t kTileStride = kTileColumns + 16;

// How the inputs of a vector of output channels are fetched.
enum class Spread {
  // Each output channel has the input channel of the same number.
  kOwn,
  // The whole vector belongs to one group.
  kBroadcast,
  // The vector covers several groups, whose inputs all lie in one vector.
  kShuffle,
  // As kShuffle, where fewer channels than a vector are left.
  kPartial,
};

// Some adjacent pixels of a line, and some of the window's columns.
struct Slide {
  const NarrowGroups& layer;
  // The rows of the window that lie in the image, and the line that the first of them meets.
  int64_t first_row;
  int64_t end_row;
  int64_t top;
  // The inputs are at x = `left`, `left + step` and so on. Those that lie in the padding have a bit in `outside`.
  int64_t left;
  int64_t step;
  uint32_t outside;
  int64_t first_tap;
};

// Adds to the sums of the output channels from `channel` to `end`. Each input is loaded once, and used for all the taps
// that reach it.
template <Spread kSpread, int kPixels, int kTaps, int kStride>
[[gnu::noinline]] void SlidePixels(const Slide& slide, int64_t channel, int64_t end, float* tile) {
  const auto& [image, window, all_weights, group_inputs, outputs, columns] = slide.layer;
  const int64_t inputs = kSpread == Spread::kOwn ? 1 : group_inputs, rows = slide.end_row - slide.first_row;
  const int64_t apart = slide.step * image.channels, down = window.down.dilation * image.width * image.channels;
  const int64_t tap_stride = columns + kLanes, input_stride = window.across.size * tap_stride;
  const int64_t corner = (slide.top * image.width + slide.left) * image.channels;
  const float* const first_weights =
      all_weights + slide.first_row * inputs * input_stride + slide.first_tap * tap_stride;
  const float* const data = image.data;
  const uint32_t outside = slide.outside;
  const bool adds = slide.first_tap > 0;
  for (; channel < end; channel += kLanes, tile += kLanes) {
    const int64_t first_input = kSpread == Spread::kOwn ? channel : channel / outputs * inputs;
    // For each lane, its group's first input, counted from `first_input`.
    Ints firsts{};
    if constexpr (kSpread >= Spread::kShuffle) {
      for (int32_t lane = 0, place = channel % outputs, first = 0; lane < kLanes; ++lane) {
        firsts[lane] = first;
        if (++place == outputs) place = 0, first += inputs;
      }
    }
    Floats sums[kPixels] = {};
    if (adds) LTN_UNROLLED for (int pixel = 0; pixel < kPixels; ++pixel) sums[pixel] = Load(tile + pixel * kTileStride);
    const float* weights = first_weights + channel;
    for (int64_t row = 0, line = corner + first_input; row < rows; ++row, line += down) {
      for (int64_t input = 0; input < inputs; ++input, weights += input_stride) {
        Floats taps[kTaps];
        LTN_UNROLLED for (int tap = 0; tap < kTaps; ++tap) taps[tap] = Load(weights + tap * tap_stride);
        const Ints order = firsts + static_cast<int32_t>(input);
        int64_t offset = line + (kSpread == Spread::kBroadcast ? input : 0);
        _Pragma("GCC unroll 32") for (int x = 0; x < (kPixels - 1) * kStride + kTaps; ++x, offset += apart) {
          // This keeps the compiler from working out every address before the loop, and running out of registers.
          __asm__("" : "+r"(offset));
          if (outside & 1u << x) [[unlikely]]
            continue;
          const Floats value = kSpread == Spread::kOwn         ? Load(data + offset)
                               : kSpread == Spread::kBroadcast ? Splat(data[offset])
                               : kSpread == Spread::kShuffle
                                   ? Shuffle(Load(data + offset), order)
                                   : Shuffle(Load(data + offset, image.channels - first_input), order);
          LTN_UNROLLED for (int tap = 0; tap < kTaps; ++tap) {
            if (x >= tap && (x - tap) % kStride == 0 && (x - tap) / kStride < kPixels)
              sums[(x - tap) / kStride] += taps[tap] * value;
          }
        }
      }
    }
    LTN_UNROLLED for (int pixel = 0; pixel < kPixels; ++pixel) Store(tile + pixel * kTileStride, sums[pixel]);
  }
}

using SlideFunction = void (*)(const Slide&, int64_t, int64_t, float*);

constexpr int MostTaps(Spread spread) { return spread == Spread::kOwn ? 7 : 3; }

// Only some numbers of pixels are compiled. The pixels beyond those that are wanted are computed and dropped.
template <Spread kSpread>
SlideFunction SlideFor(int64_t pixels, int64_t taps, int64_t stride) {
  SlideFunction found = nullptr;
  WithFixed<MostTaps(kSpread)>(taps, [&](auto fixed_taps) {
    WithFixed<2>(stride, [&](auto fixed_stride) {
      constexpr int kTaps = decltype(fixed_taps)::value, kStride = fixed_stride.value;
      if constexpr (kSpread == Spread::kPartial) {
        found = SlidePixels<kSpread, kMostPixels, kTaps, kStride>;
      } else {
        found = pixels <= 5   ? SlidePixels<kSpread, 5, kTaps, kStride>
                : pixels <= 7 ? SlidePixels<kSpread, 7, kTaps, kStride>
                              : SlidePixels<kSpread, kMostPixels, kTaps, kStride>;
      }
    });
  });
  return found;
}

// The bits of the positions `left`, `left + step` and so on that are outside a line.
LTN_INLINE uint32_t OutsideOf(int64_t width, int64_t left, int64_t step) {
  const auto before = [&](int64_t edge) {
    const int64_t count = edge <= left ? 0 : step == 1 ? edge - left : CeilDivide(edge - left, step);
    return count >= 32 ? ~0u : (1u << count) - 1;
  };
  return before(0) | ~before(width);
}

template <Spread kSpread>
LTN_INLINE void SlideOverTile(const Slide& slide, int64_t pixels, int64_t taps, int64_t stride, int64_t start,
                              int64_t end, float* tile) {
  const NarrowGroups& layer = slide.layer;
  // The channels from here on cannot load a whole vector of inputs.
  int64_t last = end;
  if (kSpread == Spread::kOwn) last = end / kLanes * kLanes;
  if (kSpread == Spread::kShuffle) {
    for (last = start; last < end && last / layer.outputs * layer.inputs + kLanes <= layer.image.channels;)
      last += kLanes;
  }
  const SlideFunction run = SlideFor<kSpread>(pixels, taps, stride);
  run(slide, start, last, tile);
  if (last >= end) return;
  if (kSpread == Spread::kShuffle)
    return SlideFor<Spread::kPartial>(pixels, taps, stride)(slide, last, end, tile + last - start);
  // A depthwise layer's last vector moves back to end with the channels. It has its own place after the tile's others.
  run(slide, end - kLanes, end, tile + last - start);
}

template <Spread kSpread>
void ConvolveAs(const NarrowGroups& layer, const LinePart& part, const Destination& to) {
  const auto [down, across] = layer.window;
  int64_t first_row = 0, end_row = down.size, top = part.line * down.stride - down.padding;
  while (end_row > 0 && top + (end_row - 1) * down.dilation >= layer.image.height) --end_row;
  while (first_row < end_row && top < 0) ++first_row, top += down.dilation;
  // Neighbouring taps share inputs only in a dense window. Any other is computed a column at a time.
  const bool shares = across.dilation == 1 && across.stride <= 2;
  const int64_t passes = shares ? CeilDivide(across.size, MostTaps(kSpread)) : across.size,
                step = shares ? 1 : across.stride;
  const int64_t most_taps = CeilDivide(across.size, passes);
  const int64_t most_pixels =
      CeilDivide(part.end_pixel - part.first_pixel, CeilDivide(part.end_pixel - part.first_pixel, kMostPixels));
  alignas(64) float tile[kMostPixels * kTileStride];
  for (int64_t first = part.first_pixel; first < part.end_pixel; first += most_pixels) {
    const int64_t pixels = Min(most_pixels, part.end_pixel - first);
    for (int64_t start = part.first_channel; start < part.end_channel; start += kTileColumns) {
      const int64_t end = Min(start + kTileColumns, part.end_channel);
      FetchDestination(pixels, end - start, first, start, to);
      for (int64_t tap = 0; tap < across.size; tap += most_taps) {
        const int64_t left = first * across.stride - across.padding + tap * across.dilation;
        const Slide slide{layer, first_row, end_row, top, left, step, OutsideOf(layer.image.width, left, step), tap};
        SlideOverTile<kSpread>(slide, pixels, Min(most_taps, across.size - tap), shares ? across.stride : 1, start, end,
                               tile);
      }
      const int64_t rest = kSpread == Spread::kOwn ? end % kLanes : 0;
      Finish(tile, kTileStride, pixels, end - start - rest, first, start, to);
      if (rest > 0) Finish(tile + end - start - rest, kTileStride, pixels, kLanes, first, end - kLanes, to);
    }
  }
}

void ConvolveNarrowGroups(const NarrowGroups& layer, const LinePart& part, const Destination& to) {
  if (layer.inputs == 1 && layer.outputs == 1 && layer.columns >= kLanes)
    return ConvolveAs<Spread::kOwn>(layer, part, to);
  (layer.outputs % kLanes == 0 ? ConvolveAs<Spread::kBroadcast> : ConvolveAs<Spread::kShuffle>)(layer, part, to);
}

}  // namespace

void AddNarrowGroups(VectorKernels& kernels) { kernels.convolve_narrow_groups = ConvolveNarrowGroups; }

}  // namespace ltn::LTN_ISA
