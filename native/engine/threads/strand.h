#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>

#include "engine/threads/pool.h"

namespace ltn {

// Starts one model's calls in the order they were made, a limited number at a time.
class Strand : public std::enable_shared_from_this<Strand> {
 public:
  Strand(c10::Device device, int limit) : device_(device), limit_(limit) {}

  void Post(std::unique_ptr<Task> task);

  // From this call on, calls run one at a time, and a synchronous call waits for all earlier calls.
  void Serialize();

  // Holds one of the strand's slots for a synchronous call, which runs on the calling thread.
  class Turn {
   public:
    explicit Turn(Strand& strand) : strand_(strand) { strand_.Acquire(); }
    Turn(const Turn&) = delete;
    ~Turn() { strand_.Release(); }

   private:
    Strand& strand_;
  };

 private:
  class PostedTask;

  void Acquire();
  void Release();

  const c10::Device device_;
  std::mutex mutex_;
  std::condition_variable granted_;
  // A null entry is a thread waiting in Acquire. Only the model's JavaScript thread waits, so there is at most one.
  std::deque<std::unique_ptr<Task>> waiting_;
  bool turn_granted_ = false;
  bool serial_ = false;
  int limit_;
  int running_ = 0;
};

}  // namespace ltn
