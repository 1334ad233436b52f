// The float32 matrix product. oneDNN's is as fast on large inputs, but it looks up a primitive on every call and
// generates code for every new number of rows, and each costs more than running a small model.
//
// A tile keeps its sums in registers while it walks down the panel. All tiles in a chunk of rows process one block of
// the panel before moving on, so the block is read from memory once. Each tile prefetches part of the next block.
//
// A block in another format is first decoded to float32, unless there is only one row to multiply by it.
#include "engine/kernels/vector/formats.h"

namespace ltn::LTN_ISA {
namespace {

constexpr int kTileRows = 6;
constexpr int64_t kChunkRows = 32 * kTileRows;
// Finish costs less for each row when it gets the rows of several tiles.
constexpr int kTilesInFinish = 4;
constexpr int64_t kBlockFloats = 16 * 1024;
// Accumulating more products in one float would lose more digits than PyTorch's product does.
constexpr int64_t kMaxBlockDepth = 384;
// A row of the widest panels is four cache lines, and as few as two or three tiles must be able to prefetch them all.
constexpr int kFetchesInStep = kPanelWidth > 32 ? 2 : 1;

// The rows of a panel from `first` to `end`.
struct Block {
  const float* weights;
  int64_t first;
  int64_t end;
};

// Where the rows of a chunk start. With Edges, `outside` has a bit for each of a row's runs that is not in the image.
struct Starts {
  const float* addresses[kChunkRows];
  uint64_t outside[kChunkRows];
};

// The commonest Destination, for one panel. A tile applies it while its sums are still in registers, since a layer with
// few inputs would otherwise spend as long in Finish as on its products.
struct Ending {
  Floats scale[kPanelVectors];
  Floats bias[kPanelVectors];
  float high;
  Destination to;
};

template <int kRows, int kVectors>
[[gnu::noinline]] void SumTile(const Rows& rows, const Starts& all, int64_t first_row, const Block& block,
                               Lookahead ahead, float* tile, const Ending* ending) {
  const float* const* starts = all.addresses + first_row;
  uint64_t any_outside = 0, all_outside = 0;
  if (rows.edges != nullptr) {
    all_outside = ~all_outside;
    LTN_UNROLLED for (int r = 0; r < kRows; ++r) any_outside |= all.outside[first_row + r],
        all_outside &= all.outside[first_row + r];
  }
  // Each block's sum starts from zero. Adding small products one by one to a large running sum would lose digits.
  Floats sums[kRows][kVectors];
  LTN_UNROLLED for (int r = 0; r < kRows; ++r) {
    LTN_UNROLLED for (int v = 0; v < kVectors; ++v) sums[r][v] = Floats{};
  }
  const float* weights = block.weights;
  int64_t run = rows.runs > 1 ? block.first / rows.run_length : 0;
  for (int64_t done = block.first; done < block.end; ++run) {
    const int64_t length = Min(block.end, (run + 1) * rows.run_length) - done;
    const int64_t offset = (rows.run_starts != nullptr ? rows.run_starts[run] : 0) + done - run * rows.run_length;
    const float* inputs[kRows];
    LTN_UNROLLED for (int r = 0; r < kRows; ++r) inputs[r] = starts[r] + offset;
    done += length;
    if (any_outside != 0 && (any_outside >> run & 1)) {
      if (all_outside >> run & 1) {
        weights += length * kVectors * kLanes;
        continue;
      }
      LTN_UNROLLED for (int r = 0; r < kRows; ++r) inputs[r] =
          all.outside[first_row + r] >> run & 1 ? rows.edges->zeros : inputs[r];
    }
    _Pragma("GCC unroll 2") for (int64_t k = 0; k < length; ++k, weights += kVectors * kLanes) {
      // A tile of one row is limited by memory bandwidth, and leaves prefetching to the hardware.
      LTN_UNROLLED for (int line = 0; line < (kRows > 1 ? kFetchesInStep : 0); ++line) {
        __builtin_prefetch(reinterpret_cast<const void*>(ahead.address), 0, 2);
        ahead.address += ahead.step;
      }
      Floats row[kVectors];
      LTN_UNROLLED for (int v = 0; v < kVectors; ++v) row[v] = Load(weights + v * kLanes);
      LTN_UNROLLED for (int r = 0; r < kRows; ++r) {
        LTN_UNROLLED for (int v = 0; v < kVectors; ++v) sums[r][v] += row[v] * inputs[r][k];
      }
    }
  }
#define LTN_EACH_SUM LTN_UNROLLED for (int r = 0; r < kRows; ++r) LTN_UNROLLED for (int v = 0; v < kVectors; ++v)
  if (block.first > 0) LTN_EACH_SUM sums[r][v] += Load(tile + r * kPanelWidth + v * kLanes);
  int64_t stride = kPanelWidth;
  if (ending != nullptr) {
    const Destination& to = ending->to;
    LTN_EACH_SUM sums[r][v] = sums[r][v] * ending->scale[v] + ending->bias[v];
    if (to.use == Destination::kAddBefore)
      LTN_EACH_SUM sums[r][v] += Load(to.other + (first_row + r) * to.other_stride + v * kLanes);
    if (to.activation.kind == Activation::kClamp) LTN_EACH_SUM sums[r][v] = Max(Splat(to.activation.a), sums[r][v]);
    if (ending->high < kInfinity) LTN_EACH_SUM sums[r][v] = Min(Splat(ending->high), sums[r][v]);
    stride = to.stride, tile = to.output + first_row * stride;
  }
  LTN_EACH_SUM Store(tile + r * stride + v * kLanes, sums[r][v]);
#undef LTN_EACH_SUM
}

// Adds up in the same order as SumTile.
template <class Format, int kVectors>
[[gnu::noinline]] void SumRow(const float* row, const uint32_t* panel, Encoding encoding, int64_t first, int64_t end,
                              float* tile) {
  Floats sums[kVectors] = {};
  ForEachRow<Format, kVectors>(panel, encoding, first, end, [&](int64_t k, const Floats* weights) {
    LTN_UNROLLED for (int v = 0; v < kVectors; ++v) sums[v] += weights[v] * row[k];
  });
  LTN_UNROLLED for (int v = 0; v < kVectors; ++v)
      Store(tile + v * kLanes, first > 0 ? Load(tile + v * kLanes) + sums[v] : sums[v]);
}

// One panel has too few sums to hide the latency of their additions, so a lone row takes several whole ones at once.
constexpr int kPanelsOfRow = 8 / kPanelVectors;

// Adds up in the same order as SumTile.
[[gnu::noinline]] void SumRowOfPanels(const float* row, const float* panels, int64_t depth, int64_t first, int64_t end,
                                      float* tile) {
  Floats sums[kPanelsOfRow * kPanelVectors] = {};
  for (int64_t k = first; k < end; ++k) {
    LTN_UNROLLED for (int v = 0; v < kPanelsOfRow * kPanelVectors; ++v) sums[v] +=
        Load(panels + (v / kPanelVectors * depth + k) * kPanelWidth + v % kPanelVectors * kLanes) * row[k];
  }
  LTN_UNROLLED for (int v = 0; v < kPanelsOfRow * kPanelVectors; ++v)
      Store(tile + v * kLanes, first > 0 ? Load(tile + v * kLanes) + sums[v] : sums[v]);
}

LTN_INLINE int64_t BlockDepth(int64_t depth, int64_t width) {
  const int64_t most = Min(kBlockFloats / width, kMaxBlockDepth);
  return depth <= most ? most : CeilDivide(depth, CeilDivide(depth, most) * kMostInWord) * kMostInWord;
}

// `bits`, shifted by `step` for each tap along one axis, for the taps that lie outside.
LTN_INLINE uint64_t TapsOutside(int64_t output, int64_t size, const WindowAxis& axis, uint64_t bits, int64_t step) {
  const int64_t first = output * axis.stride - axis.padding;
  if (first >= 0 && first + (axis.size - 1) * axis.dilation < size) return 0;
  uint64_t outside = 0;
  for (int64_t tap = 0, at = first; tap < axis.size; ++tap, at += axis.dilation)
    outside |= at < 0 || at >= size ? bits << tap * step : 0;
  return outside;
}

void FindOutside(const Rows& rows, int64_t first, int64_t count, uint64_t* outside) {
  const auto [down, across] = rows.edges->window;
  const uint64_t first_line = ~uint64_t{0} >> (64 - across.size);
  uint64_t first_column = 0;
  for (int64_t tap = 0; tap < down.size; ++tap) first_column |= uint64_t{1} << tap * across.size;
  for (int64_t x = first % rows.width, y = first / rows.width % rows.height; count > 0;
       x = 0, y = y + 1 < rows.height ? y + 1 : 0) {
    const uint64_t of_line = TapsOutside(y, rows.edges->height, down, first_line, across.size);
    for (; x < rows.width && count > 0; ++x, --count)
      *outside++ = of_line | TapsOutside(x, rows.edges->width, across, first_column, 1);
  }
}

void FindStarts(const Rows& rows, int64_t first, int64_t count, const float** starts) {
  if (rows.width == 0) {
    const int64_t stride = rows.stride;
    const float* start = rows.data + first * stride;
    _Pragma("GCC unroll 4") for (int64_t index = 0; index < count; ++index) starts[index] = start + index * stride;
    return;
  }
  int64_t x = first % rows.width, y = first / rows.width % rows.height, image = first / rows.width / rows.height;
  for (const int64_t stride = rows.stride; count > 0; x = 0) {
    const float* line = rows.data + image * rows.image_stride + y * rows.line_stride;
    for (const int64_t end = Min(rows.width, x + count); x < end; ++x, --count) *starts++ = line + x * stride;
    if (++y == rows.height) y = 0, ++image;
  }
}

template <int kVectors>
void MultiplyChunk(const Product& product, int64_t panel, int64_t first_row, int64_t count) {
  constexpr int64_t kWidth = kVectors * kLanes;
  const int64_t depth = product.rows.runs * product.rows.run_length;
  const int64_t first_column = panel * kPanelWidth;
  Starts starts;
  FindStarts(product.rows, first_row, count, starts.addresses);
  if (product.rows.edges != nullptr) FindOutside(product.rows, first_row, count, starts.outside);
  alignas(64) float sums[kChunkRows * kPanelWidth];
  // Balance the tiles' heights, because a last tile of one row would stall on the latency of its own additions.
  const int64_t tiles = CeilDivide(count, kTileRows), low = count / tiles, higher = count % tiles;
  const int64_t block_depth = BlockDepth(depth, kWidth);
  const Encoding& encoding = product.encoding;
  const int64_t column_words = WordsInColumn(encoding, depth);
  const uint32_t* words = static_cast<const uint32_t*>(product.panels) + first_column * column_words;
  const bool is_float32 = encoding.format == WeightFormat::kFloat32;
  if (!is_float32 && count == 1 && product.rows.run_starts == nullptr) {
    WithFormat(encoding.format, [&](auto format) {
      for (int64_t first = 0; first < depth; first += block_depth)
        SumRow<decltype(format), kVectors>(starts.addresses[0], words, encoding, first, Min(first + block_depth, depth),
                                           sums);
    });
    return Finish(sums, kPanelWidth, 1, Min(kWidth, product.columns - first_column), first_row, first_column,
                  product.to);
  }
  const Destination to = Shifted(product.to, first_row, first_column);
  const int64_t columns = Min(kWidth, product.columns - first_column);
  const bool ends_in_tile =
      columns == kWidth && to.activation.kind <= Activation::kClamp && to.use <= Destination::kAddBefore;
  Ending ending{{}, {}, to.activation.kind == Activation::kClamp ? to.activation.b : kInfinity, to};
  for (int v = 0; v < kVectors && ends_in_tile; ++v) {
    ending.scale[v] = to.scale != nullptr ? Load(to.scale + v * kLanes) : Splat(1);
    ending.bias[v] = to.bias != nullptr ? Load(to.bias + v * kLanes) : Splat(-0.f);
  }
  decltype(&SumTile<1, 1>) sum_tile[2];
  for (int more = 0; more < 2; ++more)
    WithFixed<kTileRows>(low + more, [&](auto rows) { sum_tile[more] = SumTile<rows.value, kVectors>; });
  alignas(64) float decoded[kBlockFloats + kMostInWord * kWidth];
  const int64_t step =
      Min<int64_t>(CeilDivide(column_words * kWidth * sizeof *words, depth * tiles * kFetchesInStep), 64);
  for (int64_t first = 0; first < depth; first += block_depth) {
    const Block block{is_float32 ? reinterpret_cast<const float*>(words) + first * kWidth : decoded, first,
                      Min(first + block_depth, depth)};
    const bool is_last = block.end == depth;
    if (!is_float32) Decode(words, encoding, kWidth, first, block.end, decoded);
    Lookahead ahead{reinterpret_cast<uintptr_t>(words + WordsInColumn(encoding, block.end) * kWidth), step};
    for (int64_t index = 0, row = 0, finished = 0; index < tiles; ++index) {
      const int64_t height = low + (index < higher);
      float* tile = sums + (block_depth >= depth ? row - finished : row) * kPanelWidth;
      if (is_last) FetchDestination(height, kWidth, row, 0, to);
      sum_tile[index < higher](product.rows, starts, row, block, ahead, tile,
                               is_last && ends_in_tile ? &ending : nullptr);
      ahead.address += (block.end - first) * step * kFetchesInStep;
      row += height;
      if (!is_last || ends_in_tile || (index % kTilesInFinish < kTilesInFinish - 1 && row < count)) continue;
      Finish(tile - (row - height - finished) * kPanelWidth, kPanelWidth, row - finished, columns, finished, 0, to);
      finished = row;
    }
  }
}

void Multiply(const Product& product, int64_t panel, int64_t row, int64_t end_row) {
  const int64_t vectors = CeilDivide(product.columns - panel * kPanelWidth, kLanes);
  for (int64_t chunks = CeilDivide(end_row - row, kChunkRows); chunks > 0; --chunks) {
    const int64_t count = Min(CeilDivide(end_row - row, chunks * kTileRows) * kTileRows, end_row - row);
    WithFixed<kPanelVectors>(vectors, [&](auto fixed) { MultiplyChunk<fixed.value>(product, panel, row, count); });
    row += count;
  }
}

void MultiplyRow(const Product& product, int64_t panel, int64_t end_panel) {
  constexpr int64_t kWidth = kPanelsOfRow * kPanelWidth;
  const int64_t depth = product.rows.run_length, block_depth = BlockDepth(depth, kPanelWidth);
  const bool is_plain = product.encoding.format == WeightFormat::kFloat32 && product.rows.runs == 1;
  for (; is_plain && panel + kPanelsOfRow <= Min(end_panel, product.columns / kPanelWidth); panel += kPanelsOfRow) {
    alignas(64) float sums[kWidth];
    const float* panels = static_cast<const float*>(product.panels) + panel * kPanelWidth * depth;
    for (int64_t first = 0; first < depth; first += block_depth)
      SumRowOfPanels(product.rows.data, panels, depth, first, Min(first + block_depth, depth), sums);
    Finish(sums, kWidth, 1, kWidth, 0, panel * kPanelWidth, product.to);
  }
  for (; panel < end_panel; ++panel) Multiply(product, panel, 0, 1);
}

}  // namespace

void AddProducts(VectorKernels& kernels) {
  kernels.multiply = Multiply;
  kernels.panels_of_row = kPanelsOfRow;
  kernels.multiply_row = MultiplyRow;
}

}  // namespace ltn::LTN_ISA
