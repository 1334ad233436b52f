// Stopping a running call that its caller has given up on.
#pragma once

#include <atomic>
#include <memory>
#include <utility>

namespace ltn {

using StopFlag = std::shared_ptr<std::atomic<bool>>;

// While it lives, graphs on this thread fail at their next stop point once the flag is set. Null never stops them.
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
