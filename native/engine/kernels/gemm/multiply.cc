#include "engine/kernels/gemm/multiply.h"

#include <algorithm>

namespace ltn {
namespace {

constexpr int64_t kTileRows = 6;
// Reading the weights takes as long as multiplying this many rows by them.
constexpr int64_t kRowsOfReading = 2;
// The size of a block of rows that stays in a thread's L2 cache while the thread multiplies it by every panel.
constexpr int64_t kBlockFloats = 96 * 1024;
constexpr int64_t kMinBlockRows = 96;
constexpr int64_t kMaxBlockRows = 192;

}  // namespace

Tiling::Tiling(int64_t rows, int64_t panels, int64_t depth)
    : rows_(rows),
      panels_(panels),
      tiles_(CeilDivide(rows, kTileRows)),
      blocks_(CeilDivide(rows, std::clamp(kBlockFloats / depth, kMinBlockRows, kMaxBlockRows))),
      work_((std::min(rows, kTileRows) + kRowsOfReading) * (depth + kWorkOfNumber) * ChosenKernels()->panel_width) {}

void Tiling::Cover(int64_t next, int64_t end, c10::function_ref<void(int64_t, int64_t, int64_t)> multiply) const {
  for (int64_t block = next / panels_ * blocks_ / tiles_; next < end; ++block) {
    const int64_t first_tile = tiles_ * block / blocks_, height = tiles_ * (block + 1) / blocks_ - first_tile;
    while (next < std::min(end, (first_tile + height) * panels_)) {
      const int64_t position = next - first_tile * panels_, tile = first_tile + position % height;
      const int64_t count = std::min(first_tile + height - tile, end - next);
      multiply(position / height, tile * kTileRows, std::min((tile + count) * kTileRows, rows_));
      next += count;
    }
  }
}

void Multiply(const Rows& rows, const Panels& panels, const Destination& to) {
  const Product product = panels.Times(rows, to);
  if (rows.count == 1) {
    const int64_t step = ChosenKernels()->panels_of_row, count = panels.count();
    return Launch(CeilDivide(count, step), Tiling(1, count, panels.depth()).work() * step,
                  [=](int64_t first, int64_t end) {
                    ChosenKernels()->multiply_row(product, first * step, std::min(end * step, count));
                  });
  }
  LaunchPanels(rows.count, panels.count(), panels.depth(), [product](int64_t panel, int64_t first, int64_t end) {
    ChosenKernels()->multiply(product, panel, first, end);
  });
}

}  // namespace ltn
