#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "ops/vision.h"

namespace ltn {
namespace {

constexpr int64_t kRoiMostSamples = 1 << 24;
constexpr int64_t kRoiBinsPerThread = 4096;

// The sample positions of one region's bins along one axis. Samples outside the image add nothing, and are left out.
template <class T>
struct RoiAxis {
  struct Sample {
    int64_t before, after;
    T weight_before, weight_after;
  };

  RoiAxis(T from, T to, int64_t pixels, int64_t bin_count, const RoiAlignOptions& options) : bins(bin_count) {
    const T shift = options.aligned ? 0.5 : 0;
    const T start = from * static_cast<T>(options.scale) - shift;
    const T length = to * static_cast<T>(options.scale) - shift - start;
    const T step = (options.aligned ? length : std::max<T>(length, 1)) / static_cast<T>(bin_count);
    if (!std::isfinite(step) || pixels == 0) return;
    const double wanted = options.sampling_ratio > 0 ? options.sampling_ratio : std::ceil(step);
    TORCH_CHECK(wanted <= kRoiMostSamples, "roi_align: the box from ", from, " to ", to, " takes too many samples");
    per_bin = static_cast<int64_t>(std::max(wanted, 0.0));
    for (int64_t bin = 0; bin < bin_count; ++bin) {
      for (int64_t index = 0; index < per_bin; ++index) {
        const T position = start + bin * step + (index + static_cast<T>(0.5)) * step / static_cast<T>(per_bin);
        if (position < -1 || position > pixels) continue;
        const T inside = std::clamp<T>(position, 0, pixels - 1);
        const int64_t before = std::min(static_cast<int64_t>(inside), pixels - 1);
        const T part = inside - before;
        bins[bin].push_back({before, std::min(before + 1, pixels - 1), 1 - part, part});
      }
    }
  }

  int64_t per_bin = 0;
  std::vector<std::vector<Sample>> bins;
};

// The pixels and weights of one region, which all its channels share.
template <class T>
class RoiSampler {
 public:
  void Prepare(const T* box, int64_t height, int64_t width, const RoiAlignOptions& options) {
    const RoiAxis<T> rows(box[1], box[3], height, options.height, options);
    const RoiAxis<T> columns(box[0], box[2], width, options.width, options);
    samples_per_bin_ = std::max<int64_t>(rows.per_bin * columns.per_bin, 1);
    taps_.clear();
    bin_ends_.clear();
    for (const auto& ys : rows.bins) {
      for (const auto& xs : columns.bins) {
        for (const auto& y : ys) {
          for (const auto& x : xs) {
            const int64_t above = y.before * width;
            const int64_t below = y.after * width;
            taps_.push_back({{above + x.before, above + x.after, below + x.before, below + x.after},
                             {y.weight_before * x.weight_before, y.weight_before * x.weight_after,
                              y.weight_after * x.weight_before, y.weight_after * x.weight_after}});
          }
        }
        bin_ends_.push_back(taps_.size());
      }
    }
  }

  void Pool(const T* plane, T* bins) const {
    size_t next = 0;
    for (const size_t end : bin_ends_) {
      T sum = 0;
      for (; next < end; ++next) {
        const auto& [pixel, weight] = taps_[next];
        sum += weight[0] * plane[pixel[0]] + weight[1] * plane[pixel[1]] + weight[2] * plane[pixel[2]] +
               weight[3] * plane[pixel[3]];
      }
      *bins++ = sum / samples_per_bin_;
    }
  }

 private:
  struct Tap {
    std::array<int64_t, 4> pixel;
    std::array<T, 4> weight;
  };

  T samples_per_bin_ = 1;
  std::vector<Tap> taps_;
  std::vector<size_t> bin_ends_;
};

template <class T>
void PoolRegions(const at::Tensor& images, const at::Tensor& regions, const RoiAlignOptions& options,
                 const at::Tensor& result) {
  const int64_t channels = images.size(1);
  const int64_t height = images.size(2);
  const int64_t width = images.size(3);
  const int64_t bins = options.height * options.width;
  const T* pixels = images.const_data_ptr<T>();
  const T* rows = regions.const_data_ptr<T>();
  T* pooled = result.mutable_data_ptr<T>();
  at::parallel_for(0, regions.size(0) * channels, 1 + kRoiBinsPerThread / bins, [&](int64_t from, int64_t to) {
    RoiSampler<T> sampler;
    for (int64_t plane = from; plane < to; ++plane) {
      const T* region = rows + plane / channels * 5;
      const int64_t channel = plane % channels;
      if (plane == from || channel == 0) {
        TORCH_CHECK(region[0] >= 0 && static_cast<double>(region[0]) < images.size(0), "roi_align: a box names image ",
                    region[0], " of ", images.size(0));
        sampler.Prepare(region + 1, height, width, options);
      }
      const auto image = static_cast<int64_t>(region[0]);
      sampler.Pool(pixels + (image * channels + channel) * height * width, pooled + plane * bins);
    }
  });
}

}  // namespace

at::Tensor RoiAlign(const at::Tensor& images, const at::Tensor& regions, const RoiAlignOptions& options) {
  TORCH_CHECK(images.dim() == 4, "roi_align: the input must have the shape [N, C, H, W], got ", images.sizes());
  TORCH_CHECK(images.is_floating_point(), "roi_align: the built-in operator takes floats, got ", images.scalar_type());
  TORCH_CHECK(regions.dim() == 2 && regions.size(1) == 5, "roi_align: boxes must have the shape [K, 5], got ",
              regions.sizes());
  TORCH_CHECK(!(at::GradMode::is_enabled() && images.requires_grad()),
              "roi_align: the built-in operator has no gradient. Load the model without { grad: true }.");
  const bool wide = images.scalar_type() == at::kDouble;
  const at::Tensor result =
      at::empty({regions.size(0), images.size(1), options.height, options.width}, wide ? at::kDouble : at::kFloat);
  if (result.numel() > 0) {
    const auto pool = wide ? PoolRegions<double> : PoolRegions<float>;
    pool(ForHostKernel(images, wide), ForHostKernel(regions, wide), options, result);
  }
  return result.to(images.device(), images.scalar_type());
}

}  // namespace ltn
