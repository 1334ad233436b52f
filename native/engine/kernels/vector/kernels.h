// The inner loops of our own operators. The files of this folder know nothing of LibTorch or of threads, and are
// compiled once for each instruction set. All memory is float32 unless it says otherwise.
//
// A row's result never depends on which other rows are computed with it, or on how the work is shared out.
#pragma once

#include <cstdint>

namespace ltn {

struct Activation {
  enum Kind { kNone, kClamp, kGelu, kTanhGelu, kSilu, kSigmoid, kTanh, kHardSwish };

  Kind kind = kNone;
  // For kClamp.
  float low = 0;
  float high = 0;
};

// Where sums go: output = activation(sum * scale + bias + residual) * gate. Null leaves a step out.
struct Destination {
  float* output = nullptr;
  // Between rows, in `residual` and `gate` too.
  int64_t stride = 0;
  // One for each column.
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
  // A row is `runs` stretches of `run_length` numbers, at these offsets from its start. Null is one run at 0.
  int64_t run_length = 0;
  int64_t runs = 1;
  const int64_t* run_starts = nullptr;
  // With a `width`, that many rows make a line, and `height` lines an image.
  int64_t width = 0;
  int64_t height = 0;
  int64_t line_stride = 0;
  int64_t image_stride = 0;
};

// The right matrix is cut into panels of `panel_width` columns, each stored row by row. The last has only as many whole
// vectors as it needs.
struct Product {
  Rows rows;
  const float* panels = nullptr;
  int64_t columns = 0;
  Destination to;
};

// A row as bytes: each number is `step * (byte - zero)`.
struct RowScale {
  float step;
  int32_t zero;
};

// Its panels hold four consecutive rows of each column in one word. The step of each column belongs in `to.scale`.
struct Int8Product {
  const uint8_t* rows = nullptr;
  const RowScale* row_scales = nullptr;
  // A multiple of four.
  int64_t depth = 0;
  const int8_t* panels = nullptr;
  // Padded to whole vectors.
  const int32_t* column_sums = nullptr;
  int64_t columns = 0;
  Destination to;
};

// One image with its channels last.
struct Image {
  const float* data;
  int64_t height;
  int64_t width;
  int64_t channels;
};

// How a window moves along one axis.
struct Slide {
  int64_t size;
  int64_t stride;
  int64_t padding;
  int64_t dilation;
};

struct Window {
  Slide down;
  Slide across;
};

// Winograd's F(4x4, 3x3) turns 6 x 6 inputs into 4 x 4 outputs.
constexpr int kWinogradInputs = 6;
constexpr int kWinogradOutputs = 4;
// Beside 0 and infinity, it interpolates at plus and minus these. They lose fewer digits than the usual 1 and 2.
constexpr double kWinogradNear = 0.70710678118654752;
constexpr double kWinogradFar = 1.41421356237309505;

struct VectorKernels {
  int64_t lanes;
  int64_t panel_width;

  // Takes a block of sums, whose rows are `stride` apart, to its place in the output.
  void (*finish)(const float* sums, int64_t stride, int64_t rows, int64_t columns, int64_t first_row,
                 int64_t first_column, const Destination& to);
  // Each computes one panel of the output, for some of its rows.
  void (*multiply)(const Product& product, int64_t panel, int64_t first_row, int64_t end_row);
  // Null where the processor has no instructions for it.
  void (*multiply_int8)(const Int8Product& product, int64_t panel, int64_t first_row, int64_t end_row);
  // The largest weight that multiply_int8 can take without overflow.
  int int8_limit;
  // Fills `bytes` up to a multiple of `lanes`.
  RowScale (*quantize)(const float* row, int64_t length, uint8_t* bytes);

  // Each computes one line of `width` output pixels. `weights` has the channels of each place in the window in turn.
  void (*depthwise)(const Image& image, const Window& window, const float* weights, int64_t line, int64_t width,
                    const Destination& to);
  void (*max_pool)(const Image& image, const Window& window, int64_t line, int64_t width, float* output);
  // The 36 vectors of channels for the tile whose corner is here, `plane` apart. False if one of its `height` x `width`
  // outputs could be spoilt by an input outside its window. `importance` weighs each channel for that, from 0 to 1.
  bool (*winograd_input)(const Image& image, int64_t top, int64_t left, int64_t height, int64_t width,
                         const float* importance, float* transformed, int64_t plane);
  // Writes `height` x `width` pixels of a tile, whose lines are `line` rows of `to` apart, starting at row `first`.
  void (*winograd_output)(const float* sums, int64_t plane, int64_t channels, int64_t height, int64_t width,
                          int64_t first, int64_t line, const Destination& to);

  // Layer norm if it `centres`, and otherwise RMS norm. `gain` and `offset` may be null.
  void (*normalize)(const float* row, int64_t length, bool centres, float epsilon, const float* gain,
                    const float* offset, float* output);
  // row * cosines + (-second half, first half) * sines.
  void (*rotate)(const float* row, int64_t length, const float* cosines, const float* sines, float* output);
  // Each takes the gates in PyTorch's order, and updates the state in place.
  void (*lstm_cell)(const float* from_input, const float* from_hidden, int64_t units, float* hidden, float* cell);
  void (*gru_cell)(const float* from_input, const float* from_hidden, int64_t units, float* hidden);

  // These work in place. `terms` may be null.
  void (*scale_and_add)(float* row, int64_t length, float factor, const float* terms);
  void (*fill_where)(float* row, int64_t length, const bool* flags, bool flag, float value);
  // A row that is all minus infinity gives `if_masked`.
  void (*softmax)(float* row, int64_t length, float if_masked);

  // output[i] is the dot product of `row` and row i of `matrix`.
  void (*dot_rows)(const float* row, const Rows& matrix, float* output);
  // The rows of `matrix`, each times its weight, summed.
  void (*weigh_rows)(const float* weights, const Rows& matrix, float* output);
  // to[column][row] = from[row][column].
  void (*transpose)(const float* from, int64_t from_stride, int64_t rows, int64_t columns, float* to,
                    int64_t to_stride);
};

// Only those for the processor's family are linked.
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
