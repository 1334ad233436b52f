#pragma once

#include <c10/util/Exception.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_set>
#include <vector>

namespace ltn {

namespace warning {
inline constexpr const char* kFromModel = "TORCH_MODEL_WARNING";
inline constexpr const char* kPassFailed = "TORCH_PASS_FAILED";
inline constexpr const char* kNotCaptured = "TORCH_NOT_CAPTURED";
inline constexpr const char* kNotBatchable = "TORCH_NOT_BATCHABLE";
inline constexpr const char* kNotQuantized = "TORCH_NOT_QUANTIZED";
}  // namespace warning

// Queues each distinct warning once, until the JavaScript thread that started the work takes it.
class WarningLog : public c10::WarningHandler, public std::enable_shared_from_this<WarningLog> {
 public:
  struct Warning {
    const char* code;
    std::string message;
  };

  // The log that LibTorch's warnings on this thread go to, or null. A c10::WarningUtils::WarningHandlerGuard sets it.
  static WarningLog* Current();

  void process(const c10::Warning& warning) override { Add(warning::kFromModel, warning.msg()); }
  void Add(const char* code, const std::string& message);

  bool HasNew() const { return has_new_.load(std::memory_order_relaxed); }
  std::vector<Warning> TakeNew();

 private:
  std::mutex mutex_;
  std::unordered_set<size_t> seen_;
  std::vector<Warning> new_;
  std::atomic<bool> has_new_{false};
};

inline void Warn(const char* code, const std::string& message) {
  if (WarningLog* log = WarningLog::Current()) log->Add(code, message);
}

}  // namespace ltn
