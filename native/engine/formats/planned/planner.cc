#include "engine/formats/planned/planner.h"

#include <algorithm>
#include <utility>

#include "engine/base/arena.h"
#include "engine/base/host_allocator.h"
#include "engine/formats/planned/arena_allocator.h"
#include "engine/kernels/base/kernel_choice.h"

namespace ltn {
namespace {

constexpr int kCallsBeforeRecording = 3;
constexpr int64_t kMaxRecordings = 64;
constexpr size_t kMaxFormsKnown = 1024;
constexpr size_t kMaxKeyBytes = 16 << 10;
// A recording makes way only after this many calls have not used it, so that cycling through many shapes does not
// thrash.
constexpr int64_t kCallsUntilUnused = 1000;
constexpr int64_t kMaxKeptBytes = 8 << 20;
// The interpreter spends about as long on an operator as it takes to copy this much.
constexpr int64_t kBytesOfOperator = 48 << 10;
// A failed attempt costs up to a whole call.
constexpr int kMaxFailures = 8;
constexpr int64_t kLargeArenaBytes = 4 << 20;

// The key of a form does not hold the strides.
bool HasUsualStrides(const at::Tensor& tensor) {
  return IsPlain(tensor) && tensor.strides() == at::IntArrayRef(c10::contiguous_strides(tensor.sizes()));
}

}  // namespace

std::optional<c10::IValue> Planner::Run(const std::vector<c10::IValue>& arguments) {
  if (has_given_up_) return std::nullopt;
  std::optional<CallForm> form = FormOf(arguments);
  if (!form || form->key.size() > kMaxKeyBytes || !std::ranges::all_of(form->tensors, HasUsualStrides))
    return std::nullopt;
  const ArenaLease arena;
  char* const address = arena.data();
  const std::string& key = form->key.append(reinterpret_cast<const char*>(&address), sizeof address);
  std::shared_ptr<Recording> recording;
  {
    const std::lock_guard lock(mutex_);
    if (entries_.size() >= kMaxFormsKnown)
      std::erase_if(entries_, [](const auto& each) { return !each.second.recorded.recording; });
    Entry& entry = entries_[key];
    entry.last_used = ++calls_;
    recording = entry.recorded.recording;
    if (!recording && (entry.is_refused || ++entry.calls < kCallsBeforeRecording)) return std::nullopt;
    if (!recording && (entry.calls = 0, !MakeRoom())) return std::nullopt;
  }
  try {
    return recording ? Replay(key, *recording, *form) : RunAndRecord(key, arguments, address);
  } catch (const Unplannable&) {
    Settle(key, {});
  } catch (const std::exception&) {
    // The fault lies with this call's values, and the interpreter will meet it too.
  }
  return std::nullopt;
}

std::optional<c10::IValue> Planner::Replay(const std::string& key, Recording& recording, const CallForm& form) {
  std::optional<c10::IValue> result = recording.Replay(form.tensors);
  if (!result) Settle(key, {});
  return result;
}

std::optional<c10::IValue> Planner::RunAndRecord(const std::string& key, const std::vector<c10::IValue>& arguments,
                                                 char* arena) {
  std::call_once(compiling_, [&] { code_ = compile_(); });
  if (!MayRecord(*code_)) return has_given_up_ = true, std::nullopt;
  const Recorded recorded = RecordCall(*code_, arguments, arena);
  c10::IValue result = recorded.recording->CopyOfResult();
  const bool pays = recorded.copied_bytes <= recorded.operators * kBytesOfOperator;
  Settle(key, pays ? recorded : Recorded());
  // The arena now does the job of the blocks that earlier calls left in the allocator's cache.
  if (pays && recorded.arena_bytes > kLargeArenaBytes) ReleaseCachedBlocks();
  return result;
}

// Without a recording, the form is refused from now on.
void Planner::Settle(const std::string& key, Recorded recorded) {
  const std::lock_guard lock(mutex_);
  if (kept_bytes_ + recorded.kept_bytes > kMaxKeptBytes) recorded = {};
  Entry& entry = entries_[key];
  recordings_ += (recorded.recording != nullptr) - (entry.recorded.recording != nullptr);
  kept_bytes_ += recorded.kept_bytes - entry.recorded.kept_bytes;
  entry.is_refused = !recorded.recording;
  entry.recorded = std::move(recorded);
  failures_ += entry.is_refused;
  if (failures_ >= kMaxFailures && recordings_ == 0) has_given_up_ = true;
}

bool Planner::MakeRoom() {
  if (recordings_ < kMaxRecordings) return true;
  const auto oldest = std::ranges::min_element(entries_, {}, [](const auto& each) {
    return each.second.recorded.recording ? each.second.last_used : INT64_MAX;
  });
  if (calls_ - oldest->second.last_used < kCallsUntilUnused) return false;
  --recordings_;
  kept_bytes_ -= oldest->second.recorded.kept_bytes;
  entries_.erase(oldest);
  return true;
}

int64_t Planner::CountRecordings() {
  const std::lock_guard lock(mutex_);
  return recordings_;
}

}  // namespace ltn
