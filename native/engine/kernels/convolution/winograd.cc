// The image is cut into tiles of 4 x 4 outputs. Each tile's 6 x 6 inputs are transformed, which leaves 36 independent
// matrix products over the channels, and the 36 sums are transformed back. That is 36 multiplications for 144.
#include <algorithm>
#include <array>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "engine/kernels/convolution/methods.h"
#include "engine/kernels/gemm/multiply.h"

namespace ltn {
namespace {

constexpr int64_t kPlaces = kWinogradInputs * kWinogradInputs;
// With fewer tiles in an image, reading the larger weights costs more than the multiplications that are saved.
constexpr int64_t kMinTiles = 12;
// What a thread transforms at once stays in its second-level cache.
constexpr int64_t kBlockTileFloats = 96 * 1024;
// A block of fewer tiles would spend its time reading the weights.
constexpr int64_t kMinBlockTiles = 24;
constexpr int64_t kMaxBlockTiles = 96;
// The numbers of a channel with no weights to speak of must still not overflow in the transform.
constexpr double kMinImportance = 1e-9;

// Row p gives the value of a polynomial of three coefficients at point p, over the product of its distances to the
// others.
at::Tensor WeightTransform() {
  const std::vector<double> points{0, kWinogradNear, -kWinogradNear, kWinogradFar, -kWinogradFar};
  std::vector<double> rows;
  for (const double point : points) {
    double distances = 1;
    for (const double other : points) distances *= other == point ? 1 : point - other;
    rows.insert(rows.end(), {1 / distances, point / distances, point * point / distances});
  }
  rows.insert(rows.end(), {0, 0, 1});
  const at::Tensor one_axis = at::tensor(rows, at::kDouble).view({kWinogradInputs, 3});
  return at::kron(one_axis, one_axis).to(at::kFloat);
}

class Winograd : public ConvolutionMethod {
 public:
  Winograd(std::shared_ptr<const PackedWeight> weight, const Window& window, WinogradBudget budget)
      : direct_weight_(std::move(weight)),
        direct_(DirectConvolution(direct_weight_, window, 1)),
        window_(window),
        budget_(std::move(budget)) {}

  at::Tensor Weight() const override { return direct_->Weight(); }

  void Run(const at::Tensor& images, const Destination& to) override {
    const int64_t height = OutputSize(images.size(2), window_.down), width = OutputSize(images.size(3), window_.across);
    const Grid grid{height, width, CeilDivide(height, kWinogradOutputs), CeilDivide(width, kWinogradOutputs)};
    const bool pays = grid.down * grid.across >= kMinTiles && std::min(height, width) >= kWinogradOutputs;
    if (pays) std::call_once(packing_, [&] { Pack(); });
    if (!pays || !weights_) return direct_->Run(images, to);
    const int64_t tiles = images.size(0) * grid.down * grid.across, threads = at::get_num_threads();
    const int64_t fitting = kBlockTileFloats / kPlaces / (weights_->depth() + weights_->columns());
    // With enough tiles each thread has blocks of its own. Otherwise they all work on each block.
    const bool is_apart = tiles >= threads * kMinBlockTiles && fitting >= kMinBlockTiles / 2;
    const int64_t blocks =
        is_apart ? RoundUp(CeilDivide(tiles, std::clamp(fitting, kMinBlockTiles, kMaxBlockTiles)), threads)
                 : CeilDivide(tiles, kMaxBlockTiles);
    const auto run_blocks = [&](int64_t first, int64_t end) {
      for (int64_t block = first; block < end; ++block)
        RunTiles(images, grid, tiles * block / blocks, tiles * (block + 1) / blocks, to);
    };
    is_apart ? at::parallel_for(0, blocks, 1, run_blocks) : run_blocks(0, blocks);
  }

 private:
  // The output's pixels, and its tiles.
  struct Grid {
    int64_t height;
    int64_t width;
    int64_t down;
    int64_t across;
  };

  struct Tile {
    Image image;
    // The corner of its inputs, which may lie in the padding.
    int64_t top;
    int64_t left;
    // Of its outputs.
    int64_t height;
    int64_t width;
    int64_t first_output;
  };

  void Pack() {
    const at::Tensor weight = Weight();
    const int64_t bytes = 4 * weight.nbytes();
    if (budget_->fetch_sub(bytes) < bytes) return static_cast<void>(*budget_ += bytes);
    const at::Tensor largest = weight.abs().amax({0, 2, 3});
    importance_ = (largest / largest.max()).clamp_min(kMinImportance).contiguous();
    weights_.emplace(WeightTransform().mm(weight.reshape({-1, 9}).t()).view({-1, weight.size(1)}), kPlaces);
  }

  void RunTiles(const at::Tensor& images, const Grid& grid, int64_t first, int64_t end, const Destination& to) const {
    const VectorKernels& kernels = *ChosenKernels();
    const int64_t count = end - first, depth = weights_->depth(), columns = weights_->columns(),
                  panels = weights_->count();
    // An odd number of cache lines apart, or the 36 planes would compete for a few sets of the cache.
    const int64_t input_plane = RoundUp(count * depth, 32) + 16, sum_plane = RoundUp(count * columns, 32) + 16;
    const at::Tensor scratch = NewFloats({kPlaces, input_plane + sum_plane});
    float* inputs = scratch.mutable_data_ptr<float>();
    float* sums = inputs + kPlaces * input_plane;
    const auto for_each_tile = [&](int64_t channels, const auto& use) {
      ForEachShared(count, kPlaces * channels * kWorkOfNumber, [&](int64_t index) {
        const int64_t line = (first + index) / grid.across, image = line / grid.down;
        const int64_t y = line % grid.down * kWinogradOutputs, x = (first + index) % grid.across * kWinogradOutputs;
        use(index,
            Tile{ImageAt(images, image), y - window_.down.padding, x - window_.across.padding,
                 std::min<int64_t>(kWinogradOutputs, grid.height - y),
                 std::min<int64_t>(kWinogradOutputs, grid.width - x), (image * grid.height + y) * grid.width + x});
      });
    };
    std::array<bool, kMaxBlockTiles> is_even;
    for_each_tile(depth, [&](int64_t index, const Tile& tile) {
      is_even[index] = kernels.winograd_input(tile.image, tile.top, tile.left, tile.height, tile.width,
                                              FloatsOf(importance_), inputs + index * depth, input_plane);
    });
    ForEachShared(kPlaces * panels, count * depth * kernels.panel_width, [&](int64_t index) {
      const int64_t place = index / panels;
      kernels.multiply({DenseRows(inputs + place * input_plane, count, depth),
                        weights_->data(place),
                        columns,
                        {sums + place * sum_plane, columns}},
                       index % panels, 0, count);
    });
    for_each_tile(columns, [&](int64_t index, const Tile& tile) {
      if (!is_even[index]) return RunDirectly(tile, grid.width, to);
      kernels.winograd_output(sums + index * columns, sum_plane, columns, tile.height, tile.width, tile.first_output,
                              grid.width, to);
    });
  }

  // For a tile with a NaN or an outlier, which must reach only the outputs whose windows hold it.
  void RunDirectly(const Tile& tile, int64_t line, const Destination& to) const {
    const auto& [data, height, width, channels] = tile.image;
    const int64_t patch_line = kWinogradInputs * channels;
    std::vector<float> patch(kWinogradInputs * patch_line);
    const int64_t left = std::max<int64_t>(tile.left, 0), right = std::min(tile.left + kWinogradInputs, width);
    for (int64_t y = std::max<int64_t>(tile.top, 0); y < std::min(tile.top + kWinogradInputs, height) && left < right;
         ++y) {
      std::copy_n(data + (y * width + left) * channels, (right - left) * channels,
                  patch.data() + (y - tile.top) * patch_line + (left - tile.left) * channels);
    }
    const int64_t run_starts[] = {0, patch_line, 2 * patch_line};
    for (int64_t panel = 0; panel < direct_weight_->count(); ++panel) {
      for (int64_t y = 0; y < tile.height; ++y) {
        const Rows windows{patch.data() + y * patch_line, tile.width, channels, 3 * channels, 3, run_starts};
        const Destination pixels = Shifted(to, tile.first_output + y * line, 0);
        ChosenKernels()->multiply({windows, direct_weight_->data(), direct_weight_->columns(), pixels}, panel, 0,
                                  tile.width);
      }
    }
  }

  const std::shared_ptr<const PackedWeight> direct_weight_;
  const std::unique_ptr<ConvolutionMethod> direct_;
  const Window window_;
  const WinogradBudget budget_;
  std::once_flag packing_;
  std::optional<Panels> weights_;
  // For each input channel, its largest weight over that of all.
  at::Tensor importance_;
};

}  // namespace

std::unique_ptr<ConvolutionMethod> WinogradConvolution(std::shared_ptr<const PackedWeight> weight, const Window& window,
                                                       WinogradBudget budget) {
  return std::make_unique<Winograd>(std::move(weight), window, std::move(budget));
}

}  // namespace ltn
