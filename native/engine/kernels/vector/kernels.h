// The inner loops of our own operators. The files in this folder use neither LibTorch nor threads, and are compiled
// once for each instruction set. All data is float32 unless stated otherwise.
//
// A row's result never depends on which other rows are computed with it, or on how the work is split among threads.
#pragma once

#include <cstdint>

#include "engine/kernels/vector/encoding.h"

namespace ltn {

struct Activation {
  enum Kind { kNone, kClamp, kGelu, kTanhGelu, kSilu, kSigmoid, kTanh, kHardSwish };

  Kind kind = kNone;
  // For kClamp.
  float low = 0;
  float high = 0;
};

// Where sums are stored, and how: output = activation(sum * scale + bias + residual) * gate. Null skips a step.
struct Destination {
  float* output = nullptr;
  // The row stride of `output`, `residual` and `gate`.
  int64_t stride = 0;
  // `scale` and `bias` have one number for each column.
  const float* scale = nullptr;
  const float* bias = nullptr;
  const float* residual = nullptr;
  const float* gate = nullptr;
  Activation activation = {};
};

// The rows of a product's left matrix. For a convolution, a row is the window of one output pixel.
struct Rows {
  const float* data = nullptr;
  int64_t count = 0;
  int64_t stride = 0;
  // A row consists of `runs` contiguous runs of `run_length` numbers, at the offsets `run_starts`. Null means offset 0.
  int64_t run_length = 0;
  int64_t runs = 1;
  const int64_t* run_starts = nullptr;
  // If `width` is not zero, `width` rows make up one line of an image, and `height` lines one image.
  int64_t width = 0;
  int64_t height = 0;
  int64_t line_stride = 0;
  int64_t image_stride = 0;
};

// The right matrix is split into panels of `panel_width` columns, as encoding.h describes. The last panel is padded
// only to a whole number of vectors.
struct Product {
  Rows rows;
  const void* panels = nullptr;
  int64_t columns = 0;
  Destination to;
  Encoding encoding = {};
};

// One block of a rounded row. Each number is `step` times its level, and `sum` is the sum of the levels.
struct RoundedBlock {
  int8_t levels[kMaxBlock];
  float step;
  float sum;
};

// A number that is left out of its block, and is multiplied in float32.
struct Outlier {
  float value;
  // The position of its block in the row, and its own position in that block.
  uint32_t block : 26;
  uint32_t position : 6;
};

// A number is an outlier if its magnitude is more than this many times the mean of its row.
constexpr int64_t kOutlierRatio = 12;

struct RoundedRows {
  int64_t count;
  // [block, row].
  RoundedBlock* blocks;
  // Each row has room for `most_outliers`, and then a last entry whose value is 0.
  Outlier* outliers;
  int64_t most_outliers;
};

// The rows must be rounded in the blocks of the encoding.
struct IntegerProduct {
  RoundedRows rows;
  int64_t depth;
  const uint32_t* panels;
  int64_t columns;
  Destination to;
  Encoding encoding;
};

// A panel in float32, on its way to a format. Each array is row-major and `width` wide.
struct PlainPanel {
  int64_t depth;
  int64_t width;
  // Weights or codes.
  float* numbers;
  // For codes, these have a row for each block.
  float* scales;
  float* zeros;
};

// One channels-last image.
struct Image {
  const float* data;
  int64_t height;
  int64_t width;
  int64_t channels;
};

// How a window moves along one axis.
struct WindowAxis {
  int64_t size;
  int64_t stride;
  int64_t padding;
  int64_t dilation;
};

struct Window {
  WindowAxis down;
  WindowAxis across;
};

// Winograd's F(4x4, 3x3) turns 6 x 6 inputs into 4 x 4 outputs.
constexpr int kWinogradInputs = 6;
constexpr int kWinogradOutputs = 4;
// The interpolation points are 0, infinity, and plus and minus these two, which round less than the usual 1 and 2.
constexpr double kWinogradNear = 0.70710678118654752;
constexpr double kWinogradFar = 1.41421356237309505;

struct VectorKernels {
  int64_t lanes;
  int64_t panel_width;

  // Applies the destination's steps to a block of sums, whose rows are `stride` apart, and stores the results.
  void (*finish)(const float* sums, int64_t stride, int64_t rows, int64_t columns, int64_t first_row,
                 int64_t first_column, const Destination& to);
  // `multiply` and `multiply_integers` compute a range of rows of one panel of the output. `multiply` gives the same
  // bits for any two formats that hold the same weights.
  void (*multiply)(const Product& product, int64_t panel, int64_t first_row, int64_t end_row);
  void (*multiply_integers)(const IntegerProduct& product, int64_t panel, int64_t first_row, int64_t end_row);
  void (*round_row)(const float* row, int64_t depth, int64_t block, int64_t index, const RoundedRows& to);

  // Replaces weights by codes, and fills in their scales and zeros. Returns false if a weight is not finite.
  bool (*quantize)(const PlainPanel& plain, const Encoding& encoding);
  // Returns false unless the encoding holds every number exactly.
  bool (*encode)(const PlainPanel& plain, const Encoding& encoding, uint32_t* panel);
  // Writes the weights in a range of a panel's rows, which begins at a multiple of kMostInWord.
  void (*decode)(const uint32_t* panel, const Encoding& encoding, int64_t width, int64_t first, int64_t end, float* to);

  // `depthwise` and `max_pool` compute one line of `width` output pixels. `weights` is [window y, window x, channel].
  void (*depthwise)(const Image& image, const Window& window, const float* weights, int64_t line, int64_t width,
                    const Destination& to);
  void (*max_pool)(const Image& image, const Window& window, int64_t line, int64_t width, float* output);
  // Transforms the input tile at (`top`, `left`) into 36 channel vectors, `plane` apart. Returns false if an outlier
  // could spoil one of the `height` x `width` outputs. `importance` weights each channel in that test, from 0 to 1.
  bool (*winograd_input)(const Image& image, int64_t top, int64_t left, int64_t height, int64_t width,
                         const float* importance, float* transformed, int64_t plane);
  // Writes a tile's `height` x `width` pixels, starting at row `first` of `to`. Image lines are `line` rows apart.
  void (*winograd_output)(const float* sums, int64_t plane, int64_t channels, int64_t height, int64_t width,
                          int64_t first, int64_t line, const Destination& to);

  // Layer norm if it `centres`, and otherwise RMS norm. `gain` and `offset` may be null.
  void (*normalize)(const float* row, int64_t length, bool centres, float epsilon, const float* gain,
                    const float* offset, float* output);
  // row * cosines + (-second half, first half) * sines.
  void (*rotate)(const float* row, int64_t length, const float* cosines, const float* sines, float* output);
  // The gates are in PyTorch's order. The state is updated in place.
  void (*lstm_cell)(const float* from_input, const float* from_hidden, int64_t units, float* hidden, float* cell);
  void (*gru_cell)(const float* from_input, const float* from_hidden, int64_t units, float* hidden);

  // The next three work in place. `terms` may be null.
  void (*scale_and_add)(float* row, int64_t length, float factor, const float* terms);
  void (*fill_where)(float* row, int64_t length, const bool* flags, bool flag, float value);
  // A row that is all minus infinity gives `if_masked`.
  void (*softmax)(float* row, int64_t length, float if_masked);

  // output[i] is the dot product of `row` and row i of `matrix`.
  void (*dot_rows)(const float* row, const Rows& matrix, float* output);
  // output is the sum over i of weights[i] times row i of `matrix`.
  void (*weigh_rows)(const float* weights, const Rows& matrix, float* output);
  // to[column][row] = from[row][column].
  void (*transpose)(const float* from, int64_t from_stride, int64_t rows, int64_t columns, float* to,
                    int64_t to_stride);
};

// Only the instruction sets of the target architecture are linked.
namespace avx512 {
VectorKernels Kernels();
}
namespace avx2 {
VectorKernels Kernels();
}
namespace neon {
VectorKernels Kernels();
}

}  // namespace ltn
