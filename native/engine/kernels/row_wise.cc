#include "engine/kernels/row_wise.h"

#include <ATen/ExpandUtils.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "engine/kernels/base/copies.h"
#include "engine/kernels/strided_rows.h"

namespace ltn {
namespace {

class Normalize : public FusedKernel {
 public:
  explicit Normalize(Normalization how) : how_(std::move(how)) {}

  Independence IndependentParts() const override { return {Independence::kRows}; }
  bool LaunchesAllWork() const override { return true; }

  at::Tensor Try(c10::ArrayRef<c10::IValue> inputs) const override {
    const at::Tensor& x = inputs[0].toTensor();
    if (!IsPlainFloat(x) || x.dim() == 0 || x.numel() == 0 || (how_.length > 0 && x.size(-1) != how_.length)) return {};
    const StridedMatrix rows = AsMatrix(x, RowMajor(x.dim()));
    at::Tensor output = NewFloats(x.sizes());
    const int64_t length = x.size(-1);
    const float *from = FloatsOf(rows.tensor), *gain = FloatsOf(how_.gain), *offset = FloatsOf(how_.offset);
    float* to = output.mutable_data_ptr<float>();
    Launch(x.numel() / length, (length + 32) * 2 * kWorkOfNumber,
           [=, this, stride = rows.stride](int64_t first, int64_t end) {
             ChosenKernels()->normalize({from + first * stride, end - first, stride, length}, how_.centres,
                                        how_.epsilon, gain, offset, to + first * length);
           });
    return output;
  }

 private:
  const Normalization how_;
};

class Rotate : public FusedKernel {
 public:
  Independence IndependentParts() const override { return {Independence::kSamples}; }
  bool LaunchesAllWork() const override { return true; }

  bool KeepsSamplesApart(c10::ArrayRef<c10::IValue> inputs, int64_t rank) const override {
    const auto is_last = [&](size_t index) { return inputs[index].toInt() == -1 || inputs[index].toInt() == rank - 1; };
    return is_last(3) && is_last(6) && is_last(9);
  }

  at::Tensor Try(c10::ArrayRef<c10::IValue> inputs) const override {
    const at::Tensor& x = inputs[0].toTensor();
    if (!IsPlainFloat(x) || x.dim() != 4 || x.numel() == 0 || x.size(3) % 2 != 0 || x.stride(3) != 1) return {};
    const int64_t length = x.size(3);
    const auto is_last_axis = [&](size_t index) { return inputs[index].toInt() == 3 || inputs[index].toInt() == -1; };
    const auto is_slice = [&](size_t index, int64_t start, int64_t end) {
      return is_last_axis(index) && inputs[index + 1].toOptional<int64_t>().value_or(0) == start &&
             std::min(inputs[index + 2].toOptional<int64_t>().value_or(length), length) == end;
    };
    const auto is_table = [&](const at::Tensor& table) {
      return IsPlainFloat(table) && table.dim() > 0 && table.size(-1) == length && table.stride(-1) == 1 &&
             at::is_expandable_to(table.sizes(), x.sizes());
    };
    const at::Tensor &cosines = inputs[1].toTensor(), &sines = inputs[2].toTensor();
    if (!is_slice(3, length / 2, length) || !is_slice(6, 0, length / 2) || !is_last_axis(9) || !is_table(cosines) ||
        !is_table(sines))
      return {};
    at::Tensor output = NewFloats(x.sizes(), OrderOf(x));
    if (output.stride(3) != 1) return {};
    const StridedRows<float> rows(x), cosine_rows(cosines), sine_rows(sines), output_rows(output);
    const int64_t heads = x.size(1), tokens = x.size(2);
    LaunchEach(x.size(0) * heads, tokens * length * kWorkOfNumber, [=](int64_t index) {
      for (int64_t token = 0; token < tokens; ++token) {
        const auto row_of = [&](const StridedRows<float>& each) {
          return each.At(index / heads, index % heads, token);
        };
        ChosenKernels()->rotate(row_of(rows), length, row_of(cosine_rows), row_of(sine_rows), row_of(output_rows));
      }
    });
    return output;
  }
};

}  // namespace

std::unique_ptr<FusedKernel> FusedNormalization(Normalization normalization) {
  return std::make_unique<Normalize>(std::move(normalization));
}

std::unique_ptr<FusedKernel> FusedRotaryEmbedding() { return std::make_unique<Rotate>(); }

}  // namespace ltn
