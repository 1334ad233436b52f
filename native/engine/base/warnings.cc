#include "engine/base/warnings.h"

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ltn {
namespace {

// Bounds memory, because a warning that quotes its input can be different on every call.
constexpr size_t kMaxDistinctWarnings = 1000;

}  // namespace

WarningLog* WarningLog::Current() { return dynamic_cast<WarningLog*>(c10::WarningUtils::get_warning_handler()); }

void WarningLog::Add(const char* code, const std::string& message) {
  const std::lock_guard lock(mutex_);
  const bool limited = std::string_view(code) == warning::kFromModel;
  if ((limited && seen_.size() > kMaxDistinctWarnings) || !seen_.insert(std::hash<std::string>()(message)).second)
    return;
  const bool is_last = limited && seen_.size() > kMaxDistinctWarnings;
  new_.push_back({code, is_last ? "The models have given too many different warnings. No more are shown." : message});
  has_new_ = true;
}

std::vector<WarningLog::Warning> WarningLog::TakeNew() {
  const std::lock_guard lock(mutex_);
  has_new_ = false;
  return std::exchange(new_, {});
}

}  // namespace ltn
