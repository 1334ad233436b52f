#include "engine/formats/planned/recording.h"

#include <cstring>

#include "engine/kernels/base/copies.h"
#include "engine/threads/stop.h"

namespace ltn {
namespace {

bool Repeat(ForeignCall& call) {
  torch::jit::Stack stack = call.arguments;
  call.run(stack);
  const std::optional<CallForm> form = FormOf(stack);
  if (!form || form->key != call.key) return false;
  for (size_t index = 0; index < call.results.size(); ++index) {
    const auto& [place, is_copied] = call.results[index];
    const at::Tensor& result = form->tensors[index];
    if (result.strides() != place.strides()) return false;
    if (result.numel() == 0 || result.const_data_ptr() == place.const_data_ptr()) continue;
    if (!is_copied) return false;
    CopyBytes(place, result);
  }
  return true;
}

}  // namespace

void CopyBytes(const at::Tensor& to, const at::Tensor& from) {
  char* target = static_cast<char*>(to.mutable_data_ptr());
  const char* source = static_cast<const char*>(from.const_data_ptr());
  ParallelRanges(from.nbytes(), 1,
                 [&](int64_t first, int64_t end) { std::memcpy(target + first, source + first, end - first); });
}

std::optional<c10::IValue> Recording::Replay(const std::vector<at::Tensor>& arguments) {
  for (size_t index = 0; index < inputs.size(); ++index) CopyBytes(inputs[index], arguments[index]);
  for (auto& [tasks, then] : stretches) {
    TORCH_CHECK(!StopScope::IsSet(), "The call was stopped.");
    RunTasks(tasks, /*may_stop=*/true);
    if (then && !Repeat(*then)) return std::nullopt;
  }
  return CopyOfResult();
}

c10::IValue Recording::CopyOfResult() const {
  return MapTensors(result, [](const at::Tensor& each) {
    if (!each.is_contiguous() || !IsPlain(each) || each.is_conj())
      return IsPlainFloat(each) ? Contiguous(each) : each.clone(at::MemoryFormat::Contiguous);
    at::Tensor copy = NewTensor(each.sizes(), each.scalar_type());
    CopyBytes(copy, each);
    return copy;
  });
}

}  // namespace ltn
