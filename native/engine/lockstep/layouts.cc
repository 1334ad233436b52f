#include "engine/lockstep/layouts.h"

#include <c10/util/accumulate.h>

#include <algorithm>
#include <memory>
#include <string>
#include <utility>

#include "engine/base/storage_view.h"

namespace ltn {
namespace {

constexpr size_t kMaxCachedLayouts = 64;

}  // namespace

Stacked ResultLayout::Apply(const at::Tensor& result, int64_t count, bool converts) const {
  const int64_t elements = c10::multiply_integers(sizes);
  // Batch norm returns empty tensors for its unused statistics.
  if (elements == 0) return {at::empty_strided(sizes, strides, options), 0};
  TORCH_CHECK(result.numel() == count * elements && !result.is_conj() && !result.is_neg() &&
              (converts || (result.dtype() == options.dtype() && result.device() == options.device())));
  at::DimVector whole_sizes{count};
  whole_sizes.append(sizes);
  if (converts && result.sizes() != at::IntArrayRef(whole_sizes)) {
    const Stacked copy = Stacked::Allocate(count, sizes, strides, options);
    const at::Tensor to = copy.Whole(count);
    copy.first.is_contiguous() ? to.view(result.sizes()).copy_(result) : to.copy_(result.reshape(whole_sizes));
    return copy;
  }
  const at::Tensor whole = result.sizes() == at::IntArrayRef(whole_sizes) ? result : result.reshape(whole_sizes);
  bool fits = !converts && (count == 1 || whole.stride(0) > 0);
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    fits &= sizes[axis] == 1 || whole.stride(axis + 1) == strides[axis];
  if (fits) return {ViewOfStorage(whole, whole.scalar_type(), sizes, strides, whole.storage_offset()), whole.stride(0)};
  const Stacked copy = Stacked::Allocate(count, sizes, strides, options);
  copy.Whole(count).copy_(whole);
  return copy;
}

ResultLayouts::ResultLayouts(c10::ArrayRef<c10::IValue> arguments, c10::ArrayRef<c10::IValue> results) {
  for (const c10::IValue& result : results) {
    ResultLayout& layout = each.emplace_back();
    const auto is_result = [&](const c10::IValue& argument) { return argument.isSameIdentity(result); };
    // Our cast operator returns argument i as result i. Only the same index counts as a match, because two arguments
    // may be the same tensor in this request and differ in others.
    const size_t own = each.size() - 1;
    if (own < arguments.size() && is_result(arguments[own])) {
      layout.same_as = own;
      continue;
    }
    if (!result.isTensor() ||
        !(IsOrdinary(result.toTensor()) || (result.toTensor().defined() && result.toTensor().numel() == 0))) {
      is_refused = true;
      continue;
    }
    const at::Tensor& tensor = result.toTensor();
    layout = {at::DimVector(tensor.sizes()), at::DimVector(tensor.strides()), tensor.options(), std::nullopt};
    bytes += tensor.nbytes();
    for (const c10::IValue& argument : arguments) {
      for (const c10::IValue& item : argument.isList() ? argument.toListRef() : c10::ArrayRef(argument))
        has_view |= item.isTensor() && IsOrdinary(item.toTensor()) && item.toTensor().is_alias_of(tensor);
    }
  }
}

std::shared_ptr<ResultLayouts> LayoutCache::Find(const std::string& key) const {
  const std::lock_guard lock(mutex_);
  const auto found = known_.find(key);
  return found == known_.end() ? nullptr : found->second;
}

void LayoutCache::Add(std::string key, std::shared_ptr<ResultLayouts> layouts) {
  const std::lock_guard lock(mutex_);
  if (known_.size() >= kMaxCachedLayouts) known_.clear();
  known_.emplace(std::move(key), std::move(layouts));
}

}  // namespace ltn
