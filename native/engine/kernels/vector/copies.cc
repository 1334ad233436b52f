// Copies between layouts.
#include "engine/kernels/vector/isa.h"

namespace ltn::LTN_ISA {
namespace {

template <int kStart>
LTN_INLINE Floats Interleave(Floats a, Floats b) {
  Ints order;
  LTN_UNROLLED for (int lane = 0; lane < kLanes; ++lane) order[lane] = kStart + lane / 2 + lane % 2 * kLanes;
#ifdef __clang__
  Floats mixed;
  for (int lane = 0; lane < kLanes; ++lane) mixed[lane] = (order[lane] < kLanes ? a : b)[order[lane] % kLanes];
  return mixed;
#else
  return __builtin_shuffle(a, b, order);
#endif
}

// Transposes square blocks by interleaving vector i with vector i + lanes / 2, repeated log2(lanes) times.
void Transpose(const float* from, int64_t from_stride, int64_t rows, int64_t columns, float* to, int64_t to_stride) {
  for (int64_t row = 0; row < rows; row += kLanes) {
    for (int64_t column = 0; column < columns; column += kLanes) {
      Floats square[kLanes], next[kLanes];
      LTN_UNROLLED for (int r = 0; r < kLanes; ++r) {
        square[r] = row + r < rows ? Load(from + (row + r) * from_stride + column, columns - column) : Floats{};
      }
      LTN_UNROLLED for (int round = 1; round < kLanes; round *= 2) {
        LTN_UNROLLED for (int r = 0; r < kLanes; ++r) {
          const Floats first = square[r / 2], second = square[r / 2 + kLanes / 2];
          next[r] = r % 2 == 0 ? Interleave<0>(first, second) : Interleave<kLanes / 2>(first, second);
        }
        LTN_UNROLLED for (int r = 0; r < kLanes; ++r) square[r] = next[r];
      }
      LTN_UNROLLED for (int c = 0; c < kLanes; ++c) {
        if (column + c < columns) Store(to + (column + c) * to_stride + row, square[c], rows - row);
      }
    }
  }
}

void CopyRow(const float* from, int64_t columns, float* to) {
  if (columns < kLanes) return Store(to, Load(from, columns), columns);
  _Pragma("GCC unroll 2") for (int64_t at = 0; at + kLanes < columns; at += kLanes) Store(to + at, Load(from + at));
  Store(to + columns - kLanes, Load(from + columns - kLanes));
}

// Takes numbers from two rows in turn, as a shuffle of two groups of channels does.
void Zip(const float* first, const float* second, int64_t length, float* to) {
  for (int64_t done = 0; done < length; done += kLanes) {
    const int64_t at = Min(done, length - kLanes);
    Store(to + 2 * at, Interleave<0>(Load(first + at), Load(second + at)));
    Store(to + 2 * at + kLanes, Interleave<kLanes / 2>(Load(first + at), Load(second + at)));
  }
}

void CopyMatrix(const Matrix& from, int64_t rows, int64_t columns, float* to, int64_t to_stride) {
  const auto [data, row_stride, column_stride] = from;
  if (column_stride == 1) {
    for (int64_t row = 0; row < rows; ++row) CopyRow(data + row * row_stride, columns, to + row * to_stride);
  } else if (column_stride == 0) {
    for (int64_t row = 0; row < rows; ++row) {
      const Floats value = Splat(data[row * row_stride]);
      for (int64_t at = 0; at < columns; at += kLanes) Store(to + row * to_stride + at, value, columns - at);
    }
  } else if (row_stride == 1 && columns == 2 && to_stride == 2 && rows >= kLanes) {
    Zip(data, data + column_stride, rows, to);
  } else if (row_stride == 1 && 2 * Min(rows, columns) > kLanes) {
    Transpose(data, column_stride, columns, rows, to, to_stride);
  } else if (rows > columns) {
    for (int64_t column = 0; column < columns; ++column) {
      _Pragma("GCC unroll 4") for (int64_t row = 0; row < rows; ++row) to[row * to_stride + column] =
          data[row * row_stride + column * column_stride];
    }
  } else {
    for (int64_t row = 0; row < rows; ++row) {
      _Pragma("GCC unroll 4") for (int64_t column = 0; column < columns; ++column) to[row * to_stride + column] =
          data[row * row_stride + column * column_stride];
    }
  }
}

}  // namespace

void AddCopies(VectorKernels& kernels) {
  kernels.transpose = Transpose;
  kernels.copy = CopyMatrix;
}

}  // namespace ltn::LTN_ISA
