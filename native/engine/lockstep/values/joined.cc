#include "engine/lockstep/values/joined.h"

#include <ATen/EmptyTensor.h>
#include <c10/util/strides.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "engine/base/storage_view.h"

namespace ltn {
namespace {

at::Tensor ViewAt(const at::Tensor& base, at::IntArrayRef sizes, at::IntArrayRef strides, int64_t offset) {
  return ViewOfStorage(base, base.scalar_type(), sizes, strides, offset);
}

// Copies the memory of dense tensors, in storage order, into one vector.
at::Tensor Concatenate(Tensors dense) {
  if (!dense[0].is_cpu()) {
    const auto flat = [](const at::Tensor& each) { return ViewAt(each, {each.numel()}, {1}, each.storage_offset()); };
    return at::cat(c10::fmap(dense, flat));
  }
  int64_t total = 0;
  for (const at::Tensor& each : dense) total += each.numel();
  at::Tensor all = at::detail::empty_cpu({total}, dense[0].scalar_type());
  auto* next = static_cast<char*>(all.mutable_data_ptr());
  for (const at::Tensor& each : dense) {
    std::memcpy(next, each.const_data_ptr(), each.nbytes());
    next += each.nbytes();
  }
  return all;
}

int64_t RowsIn(const at::Tensor& tensor) { return tensor.numel() / tensor.size(-1); }

// The distance from one row to the next, or nothing for a tensor of one row.
std::optional<int64_t> RowStride(const at::Tensor& tensor) {
  for (int64_t axis = tensor.dim() - 2; axis >= 0; --axis) {
    if (tensor.size(axis) > 1) return tensor.stride(axis);
  }
  return std::nullopt;
}

int64_t ColumnStride(const at::Tensor& tensor) { return tensor.size(-1) == 1 ? 1 : tensor.stride(-1); }

}  // namespace

bool IsOrdinary(const at::Tensor& tensor) {
  return tensor.defined() && tensor.layout() == at::kStrided && !tensor.is_nested() && !tensor.is_quantized() &&
         tensor.has_storage() && tensor.numel() > 0 && !tensor.is_conj() && !tensor.is_neg() &&
         !tensor._is_zerotensor() && !tensor.is_meta() && !tensor.unsafeGetTensorImpl()->is_wrapped_number();
}

bool HaveSameLayout(const at::Tensor& one, const at::Tensor& other) {
  return one.dtype() == other.dtype() && one.sizes() == other.sizes() && one.strides() == other.strides() &&
         one.device() == other.device();
}

Stacked Stacked::Of(const at::Tensor& whole) {
  return {ViewAt(whole, whole.sizes().slice(1), whole.strides().slice(1), whole.storage_offset()), whole.stride(0)};
}

Stacked Stacked::Allocate(int64_t count, at::IntArrayRef sizes, at::IntArrayRef strides, at::TensorOptions options) {
  const auto extent = static_cast<int64_t>(at::detail::computeStorageNbytes(sizes, strides, 1));
  return {ViewAt(at::empty({count, extent}, options), sizes, strides, 0), extent};
}

at::Tensor Stacked::At(int64_t index) const {
  return index == 0 ? first : ViewAt(first, first.sizes(), first.strides(), first.storage_offset() + index * step);
}

at::Tensor Stacked::Whole(int64_t count) const {
  at::DimVector sizes{count}, strides{step};
  sizes.append(first.sizes().begin(), first.sizes().end());
  strides.append(first.strides().begin(), first.strides().end());
  return ViewAt(first, sizes, strides, first.storage_offset());
}

std::optional<Stacked> ViewAsStack(Tensors tensors) {
  const at::Tensor& first = tensors[0];
  const int64_t step = tensors.size() > 1 ? tensors[1].storage_offset() - first.storage_offset() : first.numel();
  int64_t offset = first.storage_offset();
  for (const at::Tensor& each : tensors) {
    if (step < 0 || !each.is_alias_of(first) || each.storage_offset() != offset) return std::nullopt;
    offset += step;
  }
  return Stacked{first, step};
}

Stacked CopyToStack(Tensors tensors) {
  const at::Tensor& like = tensors[0];
  if (!like.is_non_overlapping_and_dense()) return Stacked::Of(at::stack(tensors));
  return {ViewAt(Concatenate(tensors), like.sizes(), like.strides(), 0), like.numel()};
}

bool HasEvenRows(const at::Tensor& tensor) {
  if (tensor.is_contiguous()) return true;
  const int64_t column_stride = ColumnStride(tensor);
  int64_t expected = RowStride(tensor).value_or(tensor.size(-1));
  if (column_stride > 1 || expected < (column_stride == 0 ? 1 : tensor.size(-1))) return false;
  for (int64_t axis = tensor.dim() - 2; axis >= 0; expected *= tensor.size(axis--)) {
    if (tensor.size(axis) > 1 && tensor.stride(axis) != expected) return false;
  }
  return true;
}

at::Tensor ViewAsPack(Tensors tensors, bool as_rows) {
  const at::Tensor& first = tensors[0];
  const auto with_rows =
      std::ranges::find_if(tensors, [&](const at::Tensor& each) { return RowStride(each).has_value(); });
  const int64_t stride = !as_rows ? 1 : with_rows != tensors.end() ? *RowStride(*with_rows) : first.size(-1);
  int64_t count = 0;
  for (const at::Tensor& each : tensors) {
    const bool fits = as_rows ? HasEvenRows(each) && RowStride(each).value_or(stride) == stride &&
                                    ColumnStride(each) == ColumnStride(first)
                              : each.is_contiguous();
    if (!fits || !each.is_alias_of(first) || each.storage_offset() != first.storage_offset() + count * stride)
      return {};
    count += as_rows ? RowsIn(each) : each.numel();
  }
  if (!as_rows) return ViewAt(first, {count}, {1}, first.storage_offset());
  return ViewAt(first, {count, first.size(-1)}, {stride, ColumnStride(first)}, first.storage_offset());
}

at::Tensor CopyToPack(Tensors tensors, bool as_rows) {
  const at::Tensor all = Concatenate(c10::fmap(tensors, [](const at::Tensor& each) { return each.contiguous(); }));
  return as_rows ? all.view({-1, tensors[0].size(-1)}) : all;
}

at::Tensor PartOfPack(const at::Tensor& pack, int64_t start, at::IntArrayRef sizes) {
  return ViewAt(pack, sizes, c10::contiguous_strides(sizes), pack.storage_offset() + start);
}

}  // namespace ltn
