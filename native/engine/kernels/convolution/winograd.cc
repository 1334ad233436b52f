// Winograd's F(4x4, 3x3). The output is split into tiles of 4 x 4. Each tile's 6 x 6 inputs are transformed, multiplied
// in 36 independent matrix products over the channels, and transformed back: 36 multiplications instead of 144.
#include <algorithm>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "engine/kernels/convolution/methods.h"
#include "engine/kernels/gemm/multiply.h"
#include "engine/kernels/gemm/packing.h"

namespace ltn {
namespace {

constexpr int64_t kPoints = kWinogradInputs * kWinogradInputs;
// With fewer tiles in an image, reading the larger weights costs more than the multiplications that are saved.
constexpr int64_t kMinTiles = 12;
// The size of a block of transformed tiles that fits a thread's L2 cache.
constexpr int64_t kBlockTileFloats = 96 * 1024;
// A block of fewer tiles would spend its time reading the weights.
constexpr int64_t kMinBlockTiles = 24;
constexpr int64_t kMaxBlockTiles = 96;
// A floor on a channel's importance, so that huge inputs are detected even in a channel with near-zero weights.
constexpr double kMinImportance = 1e-9;

// The weight transform. Along one axis, row p evaluates a quadratic at interpolation point p, and divides by the
// product of that point's distances to the other points.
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

  void Run(const at::Tensor& given, Sides sides, const Destination& to) override {
    const auto [height, width] = sides;
    const Grid grid{height, width, CeilDivide(height, kWinogradOutputs), CeilDivide(width, kWinogradOutputs)};
    const bool pays = grid.down * grid.across >= kMinTiles && std::min(height, width) >= kWinogradOutputs;
    if (pays) std::call_once(packing_, [&] { Pack(); });
    if (!pays || !weights_) return direct_->Run(given, sides, to);
    const at::Tensor dense = ToChannelsLast(given);
    const Images images(dense);
    const int64_t tiles = images.count * grid.down * grid.across, threads = at::get_num_threads();
    const int64_t fitting = kBlockTileFloats / kPoints / (weights_->depth() + weights_->columns());
    // With enough tiles, each thread takes whole blocks. Otherwise all threads work on each block together.
    const bool is_apart = tiles >= threads * kMinBlockTiles && fitting >= kMinBlockTiles / 2;
    const int64_t blocks =
        is_apart ? RoundUp(CeilDivide(tiles, std::clamp(fitting, kMinBlockTiles, kMaxBlockTiles)), threads)
                 : CeilDivide(tiles, kMaxBlockTiles);
    const int64_t floats = kPoints * (PlaneOf(CeilDivide(tiles, blocks), weights_->depth()) +
                                      PlaneOf(CeilDivide(tiles, blocks), weights_->columns()));
    const auto run_blocks = [=, this](int64_t first, int64_t end, float* scratch) {
      for (int64_t block = first; block < end; ++block)
        RunTiles(images, grid, tiles * block / blocks, tiles * (block + 1) / blocks, to, scratch);
    };
    if (!is_apart) return run_blocks(0, blocks, NewFloats({floats}).mutable_data_ptr<float>());
    Launch(blocks, tiles / blocks * kPoints * weights_->depth() * weights_->columns(),
           [=](int64_t first, int64_t end) { run_blocks(first, end, Scratch(floats).data()); });
  }

 private:
  // The output's size in pixels (height, width) and in tiles (down, across).
  struct Grid {
    int64_t height;
    int64_t width;
    int64_t down;
    int64_t across;
  };

  struct Tile {
    Image image;
    // The top left corner of the tile's inputs, which may lie in the padding.
    int64_t top;
    int64_t left;
    // The size of the tile's outputs, and the index of the first output pixel.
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
    weights_ = PackPanels(WeightTransform().mm(weight.reshape({-1, 9}).t()).view({-1, weight.size(1)}), {kPoints});
  }

  // Planes are an odd number of cache lines apart, or all 36 would map to the same few cache sets. The lines that are
  // left over at the end of the inputs hold a flag for each tile.
  static int64_t PlaneOf(int64_t tiles, int64_t channels) { return RoundUp(tiles * channels, 32) + 48; }

  void RunTiles(const Images& images, const Grid& grid, int64_t first, int64_t end, const Destination& to,
                float* scratch) const {
    const int64_t count = end - first, depth = weights_->depth(), columns = weights_->columns(),
                  panels = weights_->count();
    const int64_t input_plane = PlaneOf(count, depth), sum_plane = PlaneOf(count, columns);
    float *inputs = scratch, *sums = inputs + kPoints * input_plane;
    static_assert(kMaxBlockTiles <= 48 * sizeof(float));
    auto* has_no_outliers = reinterpret_cast<bool*>(sums - 48);
    const auto tile_at = [=, this](int64_t index) {
      const int64_t line = (first + index) / grid.across, image = line / grid.down;
      const int64_t y = line % grid.down * kWinogradOutputs, x = (first + index) % grid.across * kWinogradOutputs;
      return Tile{images[image],
                  y - window_.down.padding,
                  x - window_.across.padding,
                  std::min<int64_t>(kWinogradOutputs, grid.height - y),
                  std::min<int64_t>(kWinogradOutputs, grid.width - x),
                  (image * grid.height + y) * grid.width + x};
    };
    LaunchEach(count, kPoints * depth * kWorkOfNumber, [=, this](int64_t index) {
      const Tile tile = tile_at(index);
      has_no_outliers[index] =
          ChosenKernels()->winograd_input(tile.image, tile.top, tile.left, tile.height, tile.width,
                                          FloatsOf(importance_), inputs + index * depth, input_plane);
    });
    LaunchEach(kPoints * panels, count * depth * ChosenKernels()->panel_width, [=, this](int64_t index) {
      const int64_t point = index / panels;
      const Rows rows = DenseRows(inputs + point * input_plane, count, depth);
      ChosenKernels()->multiply(weights_->Times(rows, {sums + point * sum_plane, columns}, point), index % panels, 0,
                                count);
    });
    LaunchEach(count, kPoints * columns * kWorkOfNumber, [=, this](int64_t index) {
      const Tile tile = tile_at(index);
      if (!has_no_outliers[index]) return RunDirectly(tile, grid.width, to);
      ChosenKernels()->winograd_output(sums + index * columns, sum_plane, columns, tile.height, tile.width,
                                       tile.first_output, grid.width, to);
    });
  }

  // Computes a tile by direct convolution, so that a NaN or an outlier affects only the outputs whose windows contain
  // it.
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
        ChosenKernels()->multiply(direct_weight_->Times(windows, pixels), panel, 0, tile.width);
      }
    }
  }

  const std::shared_ptr<const PackedWeight> direct_weight_;
  const std::unique_ptr<ConvolutionMethod> direct_;
  const Window window_;
  const WinogradBudget budget_;
  std::once_flag packing_;
  std::optional<Panels> weights_;
  // For each input channel, its largest weight divided by the largest weight of all channels.
  at::Tensor importance_;
};

}  // namespace

std::unique_ptr<ConvolutionMethod> WinogradConvolution(std::shared_ptr<const PackedWeight> weight, const Window& window,
                                                       WinogradBudget budget) {
  return std::make_unique<Winograd>(std::move(weight), window, std::move(budget));
}

}  // namespace ltn
