#include "engine/formats/replay/captured_call.h"

#include <c10/util/ScopeExit.h>

#include <utility>
#include <vector>

#include "engine/devices/lane.h"
#include "engine/threads/stop.h"

namespace ltn {

CapturedCall::CapturedCall(const std::vector<c10::IValue>& arguments, const PlainCall& call, CapturedCall* sibling) {
  Lane& lane = *Lane::Current();
  const auto make_input = [&](const at::Tensor& given) {
    lane.NoteCopy(inputs_.emplace_back(at::empty(given.sizes(), given.options())), given);
    return inputs_.back();
  };
  std::vector<c10::IValue> own =
      c10::fmap(arguments, [&](const c10::IValue& each) { return MapTensors(each, make_input); });
  // The call may reshape an input in place, so keep separate views that still have the original shapes.
  for (at::Tensor& input : inputs_) input = input.alias();
  const StopScope unstoppable(nullptr);
  IdCheck::log = &id_checks_;
  const auto stop_logging = c10::make_scope_exit([] { IdCheck::log = nullptr; });
  graph_.emplace(lane.device(), sibling != nullptr ? &*sibling->graph_ : nullptr, [&] {
    // Make the results contiguous inside the graph. Otherwise Pack would launch those kernels in each call.
    result_ = MapTensors(call(std::move(own)), [](const at::Tensor& output) { return output.contiguous(); });
  });
}

c10::IValue CapturedCall::Replay(const std::vector<at::Tensor>& inputs) {
  for (size_t index = 0; index < inputs.size(); ++index) {
    Lane::Current()->NoteCopy(inputs_[index].copy_(inputs[index]), inputs[index]);
  }
  for (const IdCheck& check : id_checks_) check.Run();
  graph_->Replay();
  return result_;
}

bool AreAlike(const c10::IValue& first, const c10::IValue& second) {
  const auto dense_on_host = [](const at::Tensor& tensor) { return tensor.contiguous().cpu(); };
  const auto one = FormOf(MapTensors(first, dense_on_host)), other = FormOf(MapTensors(second, dense_on_host));
  if (!one || !other || one->key != other->key) return false;
  return std::ranges::equal(one->tensors, other->tensors, [](const at::Tensor& a, const at::Tensor& b) {
    if (!a.is_floating_point() || a.numel() == 0) return a.equal(b);
    const double tolerance = a.element_size() > 2 ? 1e-4 : 2e-2;
    const at::Tensor expected = b.to(at::kDouble);
    const double typical = expected.abs().nan_to_num(0, 0, 0).median().item<double>();
    return at::allclose(a.to(at::kDouble), expected, tolerance, tolerance * typical, /*equal_nan=*/true);
  });
}

}  // namespace ltn
