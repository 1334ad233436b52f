#include "engine/kernels/base/id_reader.h"
#include "engine/kernels/operators/operators.h"

namespace ltn::own {
namespace {

at::Tensor LookUpRows(const at::Tensor& table, const at::Tensor& ids) {
  if (!HasFloats(table) || table.dim() != 2 || !IdReader::Takes(ids) || ids.numel() == 0) return {};
  const int64_t width = table.size(1);
  at::DimVector sizes(ids.sizes());
  sizes.push_back(width);
  at::Tensor result = NewFloats(sizes);
  LaunchEach(
      ids.numel(), (width + 32) * kWorkOfNumber,
      [=, reader = IdReader(ids, table.size(0)), from = Matrix{FloatsOf(table), table.stride(0), table.stride(1)},
       to = result.mutable_data_ptr<float>()](int64_t row) {
        ChosenKernels()->copy({from.data + reader[row] * from.row_stride, 0, from.column_stride}, 1, width,
                              to + row * width, width);
      });
  return result;
}

}  // namespace

at::Tensor Embedding(Arguments arguments) { return LookUpRows(arguments[0].toTensor(), arguments[1].toTensor()); }

at::Tensor IndexSelect(Arguments arguments) {
  const at::Tensor& ids = arguments[2].toTensor();
  return arguments[1].toInt() == 0 && ids.defined() && ids.dim() == 1 ? LookUpRows(arguments[0].toTensor(), ids)
                                                                      : at::Tensor();
}

}  // namespace ltn::own
