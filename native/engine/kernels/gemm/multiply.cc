#include "engine/kernels/gemm/multiply.h"

#include <algorithm>

namespace ltn {
namespace {

constexpr int64_t kTileRows = 6;
// Reading the weights takes as long as multiplying this many rows by them.
constexpr int64_t kRowsOfReading = 2;
// The rows that a thread takes through all the panels stay in its second-level cache meanwhile.
constexpr int64_t kBlockFloats = 96 * 1024;
constexpr int64_t kMinBlockRows = 96;
constexpr int64_t kMaxBlockRows = 192;

}  // namespace

// The work is a line of tiles: block by block of rows, and in a block panel by panel. Each thread takes one stretch of
// it. So threads share the rows where there are many, and otherwise the panels, of which each then reads only its own.
void ForEachPanelOfRows(int64_t rows, int64_t panels, int64_t depth,
                        c10::function_ref<void(int64_t, int64_t, int64_t)> multiply) {
  const int64_t tiles = CeilDivide(rows, kTileRows);
  const int64_t blocks = CeilDivide(rows, std::clamp(kBlockFloats / depth, kMinBlockRows, kMaxBlockRows));
  const int64_t work =
      (std::min(rows, kTileRows) + kRowsOfReading) * (depth + kWorkOfNumber) * ChosenKernels()->panel_width;
  ShareOut(tiles * panels, work, [&](int64_t next, int64_t end) {
    for (int64_t block = 0; next < end; ++block) {
      const int64_t first_tile = tiles * block / blocks, height = tiles * (block + 1) / blocks - first_tile;
      while (next < std::min(end, (first_tile + height) * panels)) {
        const int64_t place = next - first_tile * panels, tile = first_tile + place % height;
        const int64_t count = std::min(first_tile + height - tile, end - next);
        multiply(place / height, tile * kTileRows, std::min((tile + count) * kTileRows, rows));
        next += count;
      }
    }
  });
}

void Multiply(const Rows& rows, const Panels& panels, const Destination& to) {
  const Product product{rows, panels.data(), panels.columns(), to};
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
