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

// Tiles are ordered by block of rows, then by panel, and each thread takes one contiguous range. With many rows the
// threads therefore split the rows. With few they split the panels, and each thread reads only its own weights.
void ForEachPanelOfRows(int64_t rows, int64_t panels, int64_t depth,
                        c10::function_ref<void(int64_t, int64_t, int64_t)> multiply) {
  const int64_t tiles = CeilDivide(rows, kTileRows);
  const int64_t blocks = CeilDivide(rows, std::clamp(kBlockFloats / depth, kMinBlockRows, kMaxBlockRows));
  const int64_t work =
      (std::min(rows, kTileRows) + kRowsOfReading) * (depth + kWorkOfNumber) * ChosenKernels()->panel_width;
  ParallelRanges(tiles * panels, work, [&](int64_t next, int64_t end) {
    for (int64_t block = 0; next < end; ++block) {
      const int64_t first_tile = tiles * block / blocks, height = tiles * (block + 1) / blocks - first_tile;
      while (next < std::min(end, (first_tile + height) * panels)) {
        const int64_t position = next - first_tile * panels, tile = first_tile + position % height;
        const int64_t count = std::min(first_tile + height - tile, end - next);
        multiply(position / height, tile * kTileRows, std::min((tile + count) * kTileRows, rows));
        next += count;
      }
    }
  });
}

void Multiply(const Rows& rows, const Panels& panels, const Destination& to) {
  const Product product = panels.Times(rows, to);
  ForEachPanelOfRows(rows.count, panels.count(), panels.depth(), [&](int64_t panel, int64_t first, int64_t end) {
    ChosenKernels()->multiply(product, panel, first, end);
  });
}

Destination Shifted(Destination to, int64_t rows, int64_t columns) {
  to.output += rows * to.stride + columns;
  for (const float** each : {&to.residual, &to.gate}) *each = *each ? *each + rows * to.stride + columns : nullptr;
  for (const float** each : {&to.scale, &to.bias}) *each = *each ? *each + columns : nullptr;
  return to;
}

}  // namespace ltn
