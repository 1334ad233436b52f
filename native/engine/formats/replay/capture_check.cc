#include "engine/formats/replay/capture_check.h"

#include <ATen/record_function.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <memory>
#include <string>
#include <utility>

#include "engine/ir/fixed_work.h"

namespace ltn {
namespace {

thread_local std::optional<std::string> obstacle;

std::unique_ptr<at::ObserverContext> Observe(const at::RecordFunction& event) {
  const auto name = event.operator_name();
  const auto handle = name ? c10::Dispatcher::singleton().findSchema(*name) : std::nullopt;
  if (!handle || obstacle) return nullptr;
  const auto is_on_device = [](const c10::IValue& input) {
    return input.isTensor() && input.toTensor().defined() && !input.toTensor().is_cpu();
  };
  const auto inputs = event.inputs();
  if (name->name == "aten::copy_" && is_on_device(inputs[0]) != is_on_device(inputs[1])) {
    obstacle = "copies a tensor between the host and the GPU";
  }
  // These two wait only in some forms, and then call an operator that is observed in turn: indexing by a mask calls
  // `nonzero`, and a repeat without an output size calls `item`.
  const bool is_seen_in_inner_operators = name->name == "aten::index" || name->name == "aten::repeat_interleave";
  if (!is_seen_in_inner_operators && DependsOnElements(*handle) && std::ranges::any_of(inputs, is_on_device)) {
    obstacle = "waits for the elements of a tensor in " + name->name;
  }
  return nullptr;
}

}  // namespace

std::optional<std::string> RunAndFindCaptureObstacle(const std::function<void()>& call) {
  obstacle.reset();
  const at::CallbackHandle observer = at::addThreadLocalCallback(
      at::RecordFunctionCallback(Observe).needsInputs(true).scopes({at::RecordScope::FUNCTION}));
  const auto stop_observing = c10::make_scope_exit([&] { at::removeCallback(observer); });
  call();
  return std::exchange(obstacle, std::nullopt);
}

}  // namespace ltn
