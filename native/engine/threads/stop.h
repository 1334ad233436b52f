// Cancellation of a running call.
#pragma once

#include <atomic>
#include <memory>
#include <utility>

namespace ltn {

using StopFlag = std::shared_ptr<std::atomic<bool>>;

// While this scope lives, a graph on this thread fails at its next stop point once the flag is set. The flag may be
// null.
class StopScope {
 public:
  explicit StopScope(StopFlag flag) : outer_(std::exchange(current_, std::move(flag))) {}
  StopScope(const StopScope&) = delete;
  ~StopScope() { current_ = std::move(outer_); }

  static const StopFlag& Current() { return current_; }
  static bool IsSet() { return current_ && current_->load(std::memory_order_relaxed); }

 private:
  inline static thread_local StopFlag current_;
  StopFlag outer_;
};

}  // namespace ltn
