#include "bridge/mailbox.h"

#include <memory>
#include <utility>
#include <vector>

namespace ltn {

std::shared_ptr<Mailbox> Mailbox::Open(Napi::Env env, Receiver receiver) {
  auto mailbox = std::make_shared<Mailbox>();
  mailbox->receiver_ = std::move(receiver);
  const auto on_wake = [](napi_env env, napi_value, void* context, void*) {
    if (env != nullptr) static_cast<Mailbox*>(context)->Drain(env);
  };
  const auto on_finalize = [](napi_env, void* keeper, void*) { delete static_cast<std::shared_ptr<Mailbox>*>(keeper); };
  NAPI_THROW_IF_FAILED(env, napi_create_threadsafe_function(
                                env, nullptr, nullptr, Napi::String::New(env, "libtorch-node"), 0, 1,
                                new std::shared_ptr(mailbox), on_finalize, mailbox.get(), on_wake, &mailbox->wake_));
  napi_unref_threadsafe_function(env, mailbox->wake_);
  // Cleanup hooks run in reverse order, so this one runs before Node destroys the thread-safe function.
  env.AddCleanupHook([mailbox] { mailbox->Close(); });
  return mailbox;
}

void Mailbox::Expect(Napi::Env env) {
  if (expected_++ == 0 && wake_ != nullptr) napi_ref_threadsafe_function(env, wake_);
}

void Mailbox::Cancel(int64_t ticket) {
  const std::lock_guard lock(mutex_);
  cancelled_.insert(ticket);
  for (const auto& [running, stop] : running_) {
    if (running == ticket) *stop = true;
  }
}

StopFlag Mailbox::Begin(int64_t ticket) {
  const std::lock_guard lock(mutex_);
  if (wake_ == nullptr || cancelled_.contains(ticket)) return nullptr;
  return running_.emplace_back(ticket, std::make_shared<std::atomic<bool>>(false)).second;
}

void Mailbox::Send(Completion completion) {
  const std::lock_guard lock(mutex_);
  std::erase_if(running_, [&](const auto& each) { return each.first == completion.ticket; });
  if (wake_ == nullptr) return;
  arrived_.push_back(std::move(completion));
  if (arrived_.size() == 1) napi_call_threadsafe_function(wake_, nullptr, napi_tsfn_nonblocking);
}

void Mailbox::Drain(Napi::Env env) {
  std::vector<Completion> batch;
  {
    const std::lock_guard lock(mutex_);
    batch.swap(arrived_);
  }
  for (Completion& completion : batch) {
    // Only this thread changes the set, so it may read it without the lock.
    if (cancelled_.contains(completion.ticket)) {
      const std::lock_guard lock(mutex_);
      cancelled_.erase(completion.ticket);
      continue;
    }
    try {
      const Napi::HandleScope scope(env);
      receiver_(env, std::move(completion));
    } catch (const Napi::Error&) {
      // The thread is being terminated, and no JavaScript can run.
    }
  }
  expected_ -= static_cast<int64_t>(batch.size());
  if (expected_ == 0 && wake_ != nullptr) napi_unref_threadsafe_function(env, wake_);
}

void Mailbox::Close() {
  const std::lock_guard lock(mutex_);
  napi_release_threadsafe_function(std::exchange(wake_, nullptr), napi_tsfn_abort);
  arrived_.clear();
  for (const auto& [ticket, stop] : running_) *stop = true;
}

}  // namespace ltn
