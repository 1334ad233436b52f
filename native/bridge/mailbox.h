#pragma once

#include <napi.h>

#include <functional>
#include <memory>
#include <mutex>
#include <unordered_set>
#include <utility>
#include <variant>
#include <vector>

#include "engine/threads/stop.h"
#include "engine/wire/tape.h"

namespace ltn {

struct Completion {
  int64_t ticket;
  std::variant<Packet, Failure> outcome;
};

// Carries completions from inference threads to one JavaScript thread, which may end at any moment.
class Mailbox {
 public:
  using Receiver = std::function<void(Napi::Env, Completion)>;
  static std::shared_ptr<Mailbox> Open(Napi::Env env, Receiver receiver);

  // Call these two on the JavaScript thread. `Expect` keeps the event loop alive until one more completion arrives.
  void Expect(Napi::Env env);
  void Cancel(int64_t ticket);

  // Any thread may call these two. `Begin` returns the flag that stops the work, or null if the work was already
  // cancelled or the environment is closing.
  StopFlag Begin(int64_t ticket);
  void Send(Completion completion);

 private:
  void Drain(Napi::Env env);
  void Close();

  Receiver receiver_;
  int64_t expected_ = 0;
  std::mutex mutex_;
  // Null once the environment is closing: Node frees the function without waiting for other threads.
  napi_threadsafe_function wake_ = nullptr;
  std::vector<Completion> arrived_;
  std::unordered_set<int64_t> cancelled_;
  std::vector<std::pair<int64_t, StopFlag>> running_;
};

}  // namespace ltn
