// Kernels that work on one row at a time.
#include "engine/kernels/vector/functions.h"

namespace ltn::LTN_ISA {
namespace {

// Calls step(index, count) for each vector of a row. For all but the last, `count` is a compile-time constant.
template <class Step>
LTN_INLINE void ForVectors(int64_t length, const Step& step) {
  int64_t index = 0;
  for (; index + kLanes <= length; index += kLanes) step(index, kLanes);
  if (index < length) step(index, length - index);
}

#define LTN_STEP [&](int64_t at, int64_t count) __attribute__((always_inline))

// A long float accumulation loses the low digits of its terms. Sums are therefore computed in blocks of this many
// steps, and the blocks' sums are added to the total.
constexpr int64_t kStepsInBlock = 32;

// The sum of term(index, count) over the vectors of a row. Lanes past `count` are ignored.
template <class Term>
LTN_INLINE double SumOver(int64_t length, const Term& term) {
  double total = 0;
  for (int64_t start = 0; start < length; start += kStepsInBlock * kLanes) {
    Floats block{};
    ForVectors(
        Min(length - start, kStepsInBlock * kLanes), LTN_STEP {
          const Floats each = term(start + at, count);
          block += count == kLanes ? each : FirstLanes(count) ? each : Floats{};
        });
    total += Sum(block);
  }
  return total;
}

// Each step is done for several rows in turn, because the steps of one short row would wait for each other.
void Normalize(const Rows& rows, bool centres, float epsilon, const float* gain, const float* offset, float* output) {
  constexpr int64_t kMostRows = 8, kShortRow = 512;
  const int64_t length = rows.run_length, most = length <= kShortRow ? kMostRows : 1;
  const double share = 1.0 / length;
  for (int64_t first = 0; first < rows.count; first += most) {
    // The mean is `rough + rest`. Subtracting the row's first number keeps a large mean from costing digits. The second
    // pass corrects the error that remains if the first number is an outlier.
    float rough[kMostRows] = {}, rest[kMostRows] = {}, factors[kMostRows];
    const auto each = [&](auto step) __attribute__((always_inline)) {
      for (int64_t r = 0; r < Min(most, rows.count - first); ++r) step(r, rows.data + (first + r) * rows.stride);
    };
    const auto mean_from = [&](const float* row, float origin) {
      return SumOver(length, LTN_STEP { return Load(row + at, count) - origin; }) * share;
    };
    if (centres) each([&](int64_t r, const float* row) { rough[r] = row[0] + mean_from(row, row[0]); });
    if (centres) each([&](int64_t r, const float* row) { rest[r] = mean_from(row, rough[r]); });
    each([&](int64_t r, const float* row) {
      const auto gap = LTN_STEP { return Load(row + at, count) - rough[r] - rest[r]; };
      const float variance = SumOver(length, LTN_STEP { return gap(at, count) * gap(at, count); }) * share;
      factors[r] = 1 / __builtin_sqrtf(variance + epsilon);
    });
    each([&](int64_t r, const float* row) {
      const float origin = rough[r], shift = rest[r], factor = factors[r];
      float* to = output + (first + r) * length;
      ForVectors(
          length, LTN_STEP {
            Floats value = (Load(row + at, count) - origin - shift) * factor;
            if (gain != nullptr) value *= Load(gain + at, count);
            if (offset != nullptr) value += Load(offset + at, count);
            Store(to + at, value, count);
          });
    });
  }
}

void Rotate(const float* row, int64_t length, const float* cosines, const float* sines, float* output) {
  const int64_t half = length / 2;
  ForVectors(
      half, LTN_STEP {
        const Floats first = Load(row + at, count), second = Load(row + half + at, count);
        Store(output + at, first * Load(cosines + at, count) - second * Load(sines + at, count), count);
        Store(output + half + at, second * Load(cosines + half + at, count) + first * Load(sines + half + at, count),
              count);
      });
}

void LstmCell(const float* from_input, const float* from_hidden, int64_t units, float* hidden, float* cell) {
  for (int64_t at = 0; at < units; at += kLanes) {
    const int64_t count = units - at;
    const auto gate = [&](int index) {
      return Load(from_input + index * units + at, count) + Load(from_hidden + index * units + at, count);
    };
    const Floats memory = Sigmoid(gate(1)) * Load(cell + at, count) + Sigmoid(gate(0)) * Tanh(gate(2));
    Store(cell + at, memory, count);
    Store(hidden + at, Sigmoid(gate(3)) * Tanh(memory), count);
  }
}

void GruCell(const float* from_input, const float* from_hidden, int64_t units, float* hidden) {
  for (int64_t at = 0; at < units; at += kLanes) {
    const int64_t count = units - at;
    const auto part = [&](const float* gates, int index) { return Load(gates + index * units + at, count); };
    const Floats reset = Sigmoid(part(from_input, 0) + part(from_hidden, 0));
    const Floats update = Sigmoid(part(from_input, 1) + part(from_hidden, 1));
    const Floats fresh = Tanh(part(from_input, 2) + reset * part(from_hidden, 2));
    Store(hidden + at, (Load(hidden + at, count) - fresh) * update + fresh, count);
  }
}

void ScaleAndAdd(float* row, int64_t length, float factor, const float* terms) {
  ForVectors(
      length, LTN_STEP {
        Store(row + at, Load(row + at, count) * factor + (terms != nullptr ? Load(terms + at, count) : Floats{}),
              count);
      });
}

void FillWhere(float* row, int64_t length, const bool* flags, bool flag, float value) {
  using Bytes = uint8_t __attribute__((vector_size(kLanes)));
  int64_t at = 0;
  for (; at + kLanes <= length; at += kLanes) {
#if defined(__AVX512F__)
    const auto words =
        reinterpret_cast<Ints>(_mm512_maskz_cvtepu8_epi32(0xffff, reinterpret_cast<__m128i>(Load<Bytes>(flags + at))));
#elif defined(__AVX2__)
    const auto words = reinterpret_cast<Ints>(
        _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(reinterpret_cast<int64_t>(Load<Bytes>(flags + at)))));
#else
    const auto words = __builtin_convertvector(Load<Bytes>(flags + at), Ints);
#endif
    Store(row + at, words == static_cast<int32_t>(flag) ? Splat(value) : Load(row + at));
  }
  for (; at < length; ++at) row[at] = flags[at] == flag ? value : row[at];
}

void DotRows(const float* row, const Rows& matrix, float* output) {
  for (int64_t index = 0; index < matrix.count; ++index) {
    const float* other = matrix.data + index * matrix.stride;
    output[index] = SumOver(matrix.run_length, LTN_STEP { return Load(row + at, count) * Load(other + at, count); });
  }
}

void WeighRows(const float* weights, const Rows& matrix, float* output) {
  constexpr int kVectors = 4;
  constexpr int64_t kRowsInBlock = 256;
  for (int64_t start = 0; start < matrix.run_length; start += kVectors * kLanes) {
    const int64_t left = matrix.run_length - start;
    Floats sums[kVectors] = {};
    for (int64_t first = 0; first < matrix.count; first += kRowsInBlock) {
      Floats block[kVectors] = {};
      for (int64_t index = first; index < Min(first + kRowsInBlock, matrix.count); ++index) {
        const float* row = matrix.data + index * matrix.stride + start;
        LTN_UNROLLED for (int v = 0; v < kVectors; ++v) {
          if (v * kLanes < left) block[v] += weights[index] * Load(row + v * kLanes, left - v * kLanes);
        }
      }
      LTN_UNROLLED for (int v = 0; v < kVectors; ++v) sums[v] += block[v];
    }
    for (int v = 0; v < kVectors && v * kLanes < left; ++v)
      Store(output + start + v * kLanes, sums[v], left - v * kLanes);
  }
}

float SumOfRow(const float* row, int64_t length) {
  return SumOver(length, LTN_STEP { return Load(row + at, count); });
}

#undef LTN_STEP

}  // namespace

void AddRowKernels(VectorKernels& kernels) {
  kernels.normalize = Normalize;
  kernels.rotate = Rotate;
  kernels.lstm_cell = LstmCell;
  kernels.gru_cell = GruCell;
  kernels.scale_and_add = ScaleAndAdd;
  kernels.fill_where = FillWhere;
  kernels.dot_rows = DotRows;
  kernels.weigh_rows = WeighRows;
  kernels.sum_of_row = SumOfRow;
}

}  // namespace ltn::LTN_ISA
