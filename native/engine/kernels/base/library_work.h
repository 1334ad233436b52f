#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/record_function.h>

#include <functional>
#include <memory>
#include <utility>

namespace ltn {

// While this object lives, it is told of each operator that LibTorch runs on this thread, other than one that only
// takes a view. If such an operator has to copy after all, it does so through another, which is seen.
class LibraryWorkObserver {
 public:
  explicit LibraryWorkObserver(std::function<void(const at::RecordFunction&)> observe)
      : observe_(std::move(observe)),
        handle_(at::addThreadLocalCallback(
            at::RecordFunctionCallback(Observe).needsInputs(true).scopes({at::RecordScope::FUNCTION}))) {
    current_ = this;
  }
  LibraryWorkObserver(const LibraryWorkObserver&) = delete;
  ~LibraryWorkObserver() { at::removeCallback(handle_), current_ = nullptr; }

 private:
  // A fork takes its parent's callbacks to another thread, which has no observer.
  static std::unique_ptr<at::ObserverContext> Observe(const at::RecordFunction& event) {
    const auto name = current_ != nullptr ? event.operator_name() : std::nullopt;
    const auto handle = name ? c10::Dispatcher::singleton().findSchema(*name) : std::nullopt;
    if (handle && (!handle->schema().hasAnyAliasInfo() || handle->schema().is_mutable())) current_->observe_(event);
    return nullptr;
  }

  inline static thread_local LibraryWorkObserver* current_ = nullptr;
  const std::function<void(const at::RecordFunction&)> observe_;
  const at::CallbackHandle handle_;
};

}  // namespace ltn
