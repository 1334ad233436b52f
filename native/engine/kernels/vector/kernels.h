// The inner loops of our own operators. The files in this folder use neither LibTorch nor threads, and are compiled
// once for each instruction set. All data is float32 unless stated otherwise.
//
// A row's result never depends on which other rows are computed with it, or on how the work is split among threads.
#pragma once

#include <cstdint>

#include "engine/kernels/vector/encoding.h"

namespace ltn {

// A function of one number, with up to two parameters.
struct Activation {
  enum Kind {
    kNone,
    // Between `a` and `b`.
    kClamp,
    // With the slope `a`.
    kLeakyRelu,
    // b * x above zero, and a * (exp(x) - 1) below.
    kElu,
    // With `a` and `b` as PyTorch's beta and threshold.
    kSoftplus,
    kGelu,
    kTanhGelu,
    kSilu,
    kMish,
    kSigmoid,
    kTanh,
    kHardSigmoid,
    kHardSwish,
    kAbs,
    kErf,
    kExp,
    kLog,
    kLogOfOnePlus,
    kSquareRoot,
  };

  Kind kind = kNone;
  float a = 0;
  float b = 0;
};

// A function of two numbers. kPrelu multiplies the first by the second unless the first is positive.
enum class Arithmetic { kAdd, kSubtract, kMultiply, kDivide, kMaximum, kMinimum, kPrelu };

// Consecutive numbers, or one whole vector of equal numbers that `repeats`.
struct Numbers {
  const float* data;
  bool repeats;
};

// Where sums are stored, and how: output = activation(sum * scale + bias), combined with the same place of `other`.
struct Destination {
  // Whether `other` comes before or after the activation.
  enum Use { kUnused, kAddBefore, kAddAfter, kMultiplyAfter };

  float* output = nullptr;
  int64_t stride = 0;
  // Each of these two has one number for each column, or is null.
  const float* scale = nullptr;
  const float* bias = nullptr;
  Use use = kUnused;
  const float* other = nullptr;
  int64_t other_stride = 0;
  Activation activation = {};
};

// The destination, offset by this many rows and columns.
[[gnu::always_inline]] inline Destination Shifted(Destination to, int64_t rows, int64_t columns) {
  to.output += rows * to.stride + columns;
  if (to.other != nullptr) to.other += rows * to.other_stride + columns;
  if (to.scale != nullptr) to.scale += columns;
  if (to.bias != nullptr) to.bias += columns;
  return to;
}

// The strides may be zero or negative.
struct Matrix {
  const float* data;
  int64_t row_stride;
  int64_t column_stride;
};

// How a window moves along one axis.
struct WindowAxis {
  int64_t size;
  int64_t stride;
  int64_t padding;
  int64_t dilation;
  int64_t padding_after = 0;
};

struct Window {
  WindowAxis down;
  WindowAxis across;
};

// For windows that reach past the edges of an image which has no padding in memory. Each of the at most 64 taps is a
// run, and one that lies outside reads `zeros`.
struct Edges {
  Window window;
  int64_t height;
  int64_t width;
  const float* zeros;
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
  const Edges* edges = nullptr;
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

// A convolution whose groups have these few inputs and outputs. The inputs of each vector of output channels must lie
// within one vector's length, unless the vector is all of one group.
struct NarrowGroups {
  Image image;
  Window window;
  // [window y, input of the group, window x, output channel], with one more vector at the end of each row.
  const float* weights;
  int64_t inputs;
  int64_t outputs;
  int64_t columns;
};

// Some output pixels of one line, and some of their channels, which start at a whole number of vectors.
struct LinePart {
  int64_t line;
  int64_t first_pixel;
  int64_t end_pixel;
  int64_t first_channel;
  int64_t end_channel;
};

// A rectangle of pixels.
struct Patch {
  const float* data;
  int64_t lines;
  int64_t line_stride;
  int64_t pixels;
  int64_t pixel_stride;
  int64_t channels;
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
  // How many panels `multiply_row` likes to take at once.
  int64_t panels_of_row;

  // Applies the destination's steps to a block of sums, whose rows are `stride` apart, and stores the results.
  void (*finish)(const float* sums, int64_t stride, int64_t rows, int64_t columns, int64_t first_row,
                 int64_t first_column, const Destination& to);
  // `multiply` and `multiply_integers` compute a range of rows of one panel of the output. `multiply` gives the same
  // bits for any two formats that hold the same weights.
  void (*multiply)(const Product& product, int64_t panel, int64_t first_row, int64_t end_row);
  // For a product of one row, computes a range of panels, with the same bits as `multiply`.
  void (*multiply_row)(const Product& product, int64_t first_panel, int64_t end_panel);
  void (*multiply_integers)(const IntegerProduct& product, int64_t panel, int64_t first_row, int64_t end_row);
  void (*round_row)(const float* row, int64_t depth, int64_t block, int64_t index, const RoundedRows& to);

  // Replaces weights by codes, and fills in their scales and zeros. Returns false if a weight is not finite.
  bool (*quantize)(const PlainPanel& plain, const Encoding& encoding);
  // Returns false unless the encoding holds every number exactly.
  bool (*encode)(const PlainPanel& plain, const Encoding& encoding, uint32_t* panel);
  // Writes the weights in a range of a panel's rows, which begins at a multiple of kMostInWord.
  void (*decode)(const uint32_t* panel, const Encoding& encoding, int64_t width, int64_t first, int64_t end, float* to);

  // Each row of the destination is one pixel of the line.
  void (*convolve_narrow_groups)(const NarrowGroups& layer, const LinePart& part, const Destination& to);
  // Transforms the input tile at (`top`, `left`) into 36 channel vectors, `plane` apart. Returns false if an outlier
  // could spoil one of the `height` x `width` outputs. `importance` weights each channel in that test, from 0 to 1.
  bool (*winograd_input)(const Image& image, int64_t top, int64_t left, int64_t height, int64_t width,
                         const float* importance, float* transformed, int64_t plane);
  // Writes a tile's `height` x `width` pixels, starting at row `first` of `to`. Image lines are `line` rows apart.
  void (*winograd_output)(const float* sums, int64_t plane, int64_t channels, int64_t height, int64_t width,
                          int64_t first, int64_t line, const Destination& to);

  // These four write one pixel. `deviations_of_patch` sums the squared distances from `means`, and `blend` sums some
  // pixels, each times its weight unless `weights` is null.
  void (*max_of_patch)(const Patch& patch, float* output);
  void (*sum_of_patch)(const Patch& patch, float divisor, float* output);
  void (*deviations_of_patch)(const Patch& patch, const float* means, float* output);
  void (*blend)(const float* const* pixels, const float* weights, int64_t terms, int64_t channels, float* output);

  // These three work number by number. A flag is set if it is not zero.
  void (*map)(const Activation& activation, const float* input, int64_t length, float* output);
  void (*combine)(Arithmetic kind, Numbers left, Numbers right, int64_t length, float* output);
  void (*choose)(Numbers flags, Numbers if_set, Numbers otherwise, int64_t length, float* output);

  float (*sum_of_row)(const float* row, int64_t length);
  // Layer norm if it `centres`, and otherwise RMS norm. `gain` and `offset` may be null.
  void (*normalize)(const Rows& rows, bool centres, float epsilon, const float* gain, const float* offset,
                    float* output);
  // row * cosines + (-second half, first half) * sines.
  void (*rotate)(const float* row, int64_t length, const float* cosines, const float* sines, float* output);
  // The gates are in PyTorch's order. The state is updated in place.
  void (*lstm_cell)(const float* from_input, const float* from_hidden, int64_t units, float* hidden, float* cell);
  void (*gru_cell)(const float* from_input, const float* from_hidden, int64_t units, float* hidden);

  // The next two work in place. `terms` may be null.
  void (*scale_and_add)(float* row, int64_t length, float factor, const float* terms);
  void (*fill_where)(float* row, int64_t length, const bool* flags, bool flag, float value);
  // A row that is all minus infinity gives `if_masked`.
  void (*softmax)(const float* row, int64_t length, float if_masked, float* output);

  // output[i] is the dot product of `row` and row i of `matrix`.
  void (*dot_rows)(const float* row, const Rows& matrix, float* output);
  // output is the sum over i of weights[i] times row i of `matrix`.
  void (*weigh_rows)(const float* weights, const Rows& matrix, float* output);
  // to[column][row] = from[row][column].
  void (*transpose)(const float* from, int64_t from_stride, int64_t rows, int64_t columns, float* to,
                    int64_t to_stride);
  void (*copy)(const Matrix& from, int64_t rows, int64_t columns, float* to, int64_t to_stride);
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
