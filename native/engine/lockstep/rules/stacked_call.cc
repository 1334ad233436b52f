#include <algorithm>
#include <utility>
#include <vector>

#include "engine/lockstep/rules/rule.h"

namespace ltn {
namespace {

at::Tensor RepeatedView(const at::Tensor& shared, int64_t count) {
  at::DimVector sizes{count};
  sizes.append(shared.sizes().begin(), shared.sizes().end());
  return shared.expand(sizes);
}

}  // namespace

void StackedCall::Add(c10::IValue value, bool is_stacked) {
  values.push_back(std::move(value));
  is_stacked_.push_back(is_stacked);
  is_taken_.push_back(false);
}

c10::IValue* StackedCall::Named(std::string_view name) {
  const auto index = node.schema().argumentIndexWithName(name);
  return index ? &values[*index] : nullptr;
}

at::Tensor StackedCall::Take(size_t index) {
  is_taken_[index] = true;
  return IsStacked(index) ? values[index].toTensor() : RepeatedView(values[index].toTensor(), count);
}

at::Tensor StackedCall::Take(size_t index, int64_t rank) {
  at::Tensor whole = Take(index);
  while (whole.dim() <= rank) whole = whole.unsqueeze(1);
  return whole;
}

std::vector<at::Tensor> StackedCall::TakeList(size_t index) {
  is_taken_[index] = true;
  return c10::fmap(values[index].toListRef(), [&](const c10::IValue& item) {
    return item.isNone() ? at::Tensor() : IsStacked(index) ? item.toTensor() : RepeatedView(item.toTensor(), count);
  });
}

bool StackedCall::HasTakenAll() const { return std::ranges::equal(is_stacked_, is_taken_, std::less_equal<>()); }

bool StackedCall::Run() {
  if (!HasTakenAll()) return false;
  const_cast<torch::jit::Operation&>(operation_)(values);
  return true;
}

bool StackedCall::Finish(const at::Tensor& result) {
  values.assign(1, result);
  return HasTakenAll();
}

}  // namespace ltn
