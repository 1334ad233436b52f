#include "engine/formats/replay/replayer.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "engine/base/warnings.h"
#include "engine/devices/lane.h"
#include "engine/formats/replay/capture_check.h"

namespace ltn {
namespace {

constexpr int kCallsBeforeCapture = 3;
constexpr size_t kMaxGraphs = 32;
constexpr size_t kMaxFormsCounted = 1024;
// A graph is evicted only after this many calls have not used it, so that cycling through many shapes does not thrash.
constexpr int64_t kCallsUntilStale = 1000;
// A capture waits for the running calls to end, and new calls are blocked meanwhile, so the wait is short.
constexpr std::chrono::milliseconds kMaxCaptureWait{50};
constexpr int kCallsBeforeRetry = 100;

}  // namespace

void WarnOfNoCapture(const std::string& method, const std::string& reason) {
  Warn(warning::kNotCaptured, "cudaGraphs: " + method + " runs without a graph, because it " + reason + ".");
}

Replayer::Bank& Replayer::TakeBank() {
  const std::lock_guard lock(mutex_);
  if (free_banks_.empty()) free_banks_.push_back(std::make_unique<Bank>());
  Bank* bank = free_banks_.back().release();
  free_banks_.pop_back();
  Lane::Current()->Hold(std::shared_ptr<Bank>(bank, [self = shared_from_this()](Bank* used) {
    const std::lock_guard lock(self->mutex_);
    self->free_banks_.emplace_back(used);
    if (self->has_given_up_) self->free_banks_.clear();
  }));
  return *bank;
}

bool Replayer::MakeRoom(Bank& bank) {
  if (bank.entries.size() < kMaxGraphs) return true;
  const auto oldest =
      std::ranges::min_element(bank.entries, {}, [](const auto& each) { return each.second.last_used; });
  if (bank.calls - oldest->second.last_used >= kCallsUntilStale) {
    bank.entries.erase(oldest);
    return true;
  }
  Warn(warning::kNotCaptured, c10::str("cudaGraphs: ", method_, " has graphs for ", kMaxGraphs,
                                       " shapes, and runs others without. Pad its inputs to fewer shapes."));
  return false;
}

void Replayer::GiveUp(const std::string& reason) {
  has_given_up_ = true;
  WarnOfNoCapture(method_, reason);
}

c10::IValue Replayer::Run(std::vector<c10::IValue> arguments, const PlainCall& call) {
  if (has_given_up_) return call(std::move(arguments));
  const std::optional<CallForm> form = FormOf(arguments);
  const auto is_dense = [](const at::Tensor& tensor) { return tensor.is_contiguous() && tensor.is_cuda(); };
  if (!form || !std::ranges::all_of(form->tensors, is_dense)) {
    if (!form) WarnOfNoCapture(method_, "was given an object or a complex number");
    return call(std::move(arguments));
  }
  Bank& bank = TakeBank();
  ++bank.calls;
  const auto found = bank.entries.find(form->key);
  if (found == bank.entries.end()) {
    if (bank.call_counts.size() >= kMaxFormsCounted) bank.call_counts.clear();
    const bool captures = ++bank.call_counts[form->key] >= kCallsBeforeCapture && MakeRoom(bank);
    return captures ? RunAndCapture(bank, form->key, std::move(arguments), call) : call(std::move(arguments));
  }
  Entry& entry = found->second;
  entry.last_used = bank.calls;
  c10::IValue replayed = entry.captured->Replay(form->tensors);
  if (entry.is_compared) return replayed;
  // The first replay is compared with a plain call. Its inputs usually differ from those of the captured call, so the
  // comparison reveals a value that was baked into the graph.
  c10::IValue plain = call(std::move(arguments));
  entry.is_compared = AreAlike(replayed, plain);
  if (!entry.is_compared) GiveUp("gave another answer in its first replay than in a plain call");
  return plain;
}

c10::IValue Replayer::RunAndCapture(Bank& bank, const std::string& key, std::vector<c10::IValue> arguments,
                                    const PlainCall& call) {
  // The plain call also warms up this thread for the capture. It may change its arguments, so it gets its own
  // containers and views.
  const auto view = [](const c10::IValue& each) {
    return MapTensors(each, [](const at::Tensor& tensor) { return tensor.alias(); });
  };
  c10::IValue result;
  std::optional<std::string> obstacle = RunAndFindCaptureObstacle([&] { result = call(c10::fmap(arguments, view)); });
  if (!FormOf(result)) obstacle = "returns an object, or a tensor that is not dense";
  if (obstacle) {
    GiveUp(*obstacle);
    return result;
  }
  const ExclusiveDeviceUse alone(kMaxCaptureWait);
  bank.call_counts[key] = alone ? 0 : -kCallsBeforeRetry;
  if (!alone) return result;
  try {
    CapturedCall* sibling = bank.entries.empty() ? nullptr : bank.entries.begin()->second.captured.get();
    auto captured = std::make_unique<CapturedCall>(arguments, call, sibling);
    bank.entries.emplace(key, Entry{std::move(captured), false, bank.calls});
  } catch (...) {
    const std::string reason = CurrentFailure(code::kExecution).what();
    GiveUp("could not be captured: " + reason.substr(0, reason.find('\n')));
  }
  return result;
}

}  // namespace ltn
