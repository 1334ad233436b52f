#include "engine/weights/absent.h"

#include <ATen/EmptyTensor.h>
#include <c10/util/strides.h>

#include <memory>
#include <utility>

#include "engine/base/storage_view.h"

namespace ltn {
namespace {

using HeldSource = std::shared_ptr<const WeightSource>;

void DropSource(void* held) { delete static_cast<HeldSource*>(held); }

}  // namespace

at::Tensor WeightRows::Dequantized() const {
  if (!scales.defined()) return numbers.to(at::kFloat);
  const at::Tensor groups = numbers.to(at::kFloat).unflatten(1, {scales.size(1), -1});
  return ((groups - zeros.unsqueeze(2)) * scales.unsqueeze(2)).flatten(1);
}

void MakeAbsent(const c10::Storage& storage, HeldSource source) {
  storage.set_data_ptr_noswap({nullptr, new HeldSource(std::move(source)), DropSource, c10::kCPU});
}

at::Tensor NewAbsent(at::IntArrayRef sizes, at::ScalarType dtype, HeldSource source) {
  const at::Tensor empty = at::detail::empty_cpu({0}, dtype);
  MakeAbsent(empty.storage(), std::move(source));
  empty.storage().set_nbytes(at::detail::computeStorageNbytesContiguous(sizes, c10::elementSize(dtype)));
  return ViewOfStorage(empty, dtype, sizes, c10::contiguous_strides(sizes), 0);
}

const WeightSource* SourceOf(const c10::Storage& storage) {
  const auto* held = storage.data_ptr().cast_context<HeldSource>(DropSource);
  return held != nullptr ? held->get() : nullptr;
}

void Restore(const c10::Storage& storage) {
  const WeightSource* source = SourceOf(storage);
  if (source == nullptr) return;
  const c10::InferenceMode outside(false);
  const at::NoGradGuard no_grad;
  // The storage stays absent if its source fails.
  const at::Tensor bytes = at::detail::empty_cpu({static_cast<int64_t>(storage.nbytes())}, at::kByte);
  source->Fill(bytes);
  storage.set_data_ptr_noswap(bytes.storage().set_data_ptr({}));
}

void Restore(const at::Tensor& tensor) {
  if (tensor.defined() && tensor.has_storage()) Restore(tensor.storage());
}

WeightRows ReadRows(const at::Tensor& weight, int64_t first, int64_t end) {
  const WeightSource* source = SourceOf(weight.storage());
  if (source != nullptr && weight.is_contiguous() && weight.nbytes() == weight.storage().nbytes()) {
    if (auto rows = source->Read(weight, first, end)) return *rows;
  }
  Restore(weight);
  return {weight.slice(0, first, end).reshape({end - first, -1})};
}

}  // namespace ltn
