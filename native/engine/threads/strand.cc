#include "engine/threads/strand.h"

#include <memory>
#include <utility>

namespace ltn {

class Strand::PostedTask : public Task {
 public:
  PostedTask(std::shared_ptr<Strand> strand, std::unique_ptr<Task> task)
      : strand_(std::move(strand)), task_(std::move(task)) {}

  void Run() noexcept override { task_->Run(); }

  // The task delivers its result before the next task starts, so that a serial model's results arrive in order.
  void Finish() noexcept override {
    task_->Finish();
    strand_->Release();
  }

 private:
  std::shared_ptr<Strand> strand_;
  std::unique_ptr<Task> task_;
};

void Strand::Post(std::unique_ptr<Task> task) {
  auto posted = std::make_unique<PostedTask>(shared_from_this(), std::move(task));
  std::unique_lock lock(mutex_);
  if (running_ >= limit_) {
    waiting_.push_back(std::move(posted));
    return;
  }
  ++running_;
  lock.unlock();
  Submit(device_, std::move(posted));
}

void Strand::Serialize() {
  const std::lock_guard lock(mutex_);
  limit_ = 1;
  serial_ = true;
}

void Strand::Acquire() {
  std::unique_lock lock(mutex_);
  if (running_ < limit_) {
    ++running_;
    return;
  }
  // The event loop is blocked while this thread waits, so the thread jumps the queue unless calls must stay in order.
  waiting_.insert(serial_ ? waiting_.end() : waiting_.begin(), nullptr);
  granted_.wait(lock, [&] { return turn_granted_; });
  turn_granted_ = false;
}

void Strand::Release() {
  std::unique_lock lock(mutex_);
  if (waiting_.empty() || running_ > limit_) {
    --running_;
    return;
  }
  std::unique_ptr<Task> next = std::move(waiting_.front());
  waiting_.pop_front();
  if (next == nullptr) {
    turn_granted_ = true;
    granted_.notify_one();
    return;
  }
  lock.unlock();
  Submit(device_, std::move(next));
}

}  // namespace ltn
