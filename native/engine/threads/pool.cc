#include "engine/threads/pool.h"

#include <c10/util/thread_name.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <unordered_map>
#include <utility>
#include <vector>

#include "engine/base/host_allocator.h"
#include "engine/threads/thread_count.h"

namespace ltn {
namespace {

constexpr int kUsualMostThreads = 8;
// How long an idle thread spins. A caller that awaits one call after another submits the next within this time.
constexpr std::chrono::microseconds kStayAwake{100};
constexpr std::chrono::milliseconds kKeepTeam{500};
constexpr std::chrono::milliseconds kKeepCache{5000};
constexpr std::chrono::milliseconds kExitGrace{250};

struct Worker {
  std::unique_ptr<Task> task;
  std::atomic<bool> has_task{false};
  // Guarded by the pool's mutex.
  bool may_keep_team = false;
  std::condition_variable wake;
};

// Counts the tasks of all the pools.
std::atomic<int> unfinished_tasks{0};
std::atomic<bool> is_exiting{false};

// Stops new tasks from starting, and returns whether the running ones finished within the timeout.
bool Drain(std::chrono::milliseconds timeout) {
  is_exiting = true;
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  while (IsAnyTaskRunning() && std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return !IsAnyTaskRunning();
}

// Counts the task before checking `is_exiting`, so that Drain either sees the task or prevents it from starting.
bool MayStartTask() {
  ++unfinished_tasks;
  if (!is_exiting) return true;
  --unfinished_tasks;
  return false;
}

class Pool {
 public:
  // Never destroyed: the threads outlive static destructors.
  static Pool& For(c10::Device device) {
    static auto* mutex = new std::mutex;
    static auto* pools = new std::unordered_map<c10::Device, Pool>;
    const std::lock_guard lock(*mutex);
    return (*pools)[device];
  }

  void Submit(std::unique_ptr<Task> task) {
    std::unique_lock lock(mutex_);
    if ((idle_.empty() && !StartWorker()) || !MayStartTask()) {
      waiting_.push_back(std::move(task));
      return;
    }
    Worker* worker = idle_.back();
    idle_.pop_back();
    Assign(*worker, std::move(task));
    lock.unlock();
    worker->wake.notify_one();
  }

  void Allow(int count) {
    const std::lock_guard lock(mutex_);
    most_threads_ = std::max(most_threads_, count + 1);
  }

  void ReleaseIdleTeams() {
    const std::lock_guard lock(mutex_);
    for (Worker* worker : idle_) {
      if (std::exchange(worker->may_keep_team, false)) worker->wake.notify_one();
    }
  }

 private:
  bool StartWorker() {
    if (static_cast<int>(workers_.size()) >= most_threads_) return false;
    Worker& worker = workers_.emplace_back();
    try {
      std::thread([this, &worker] { Work(worker); }).detach();
    } catch (const std::system_error&) {
      workers_.pop_back();
      if (workers_.empty()) throw;
      return false;
    }
    idle_.push_back(&worker);
    return true;
  }

  void Assign(Worker& worker, std::unique_ptr<Task> task) {
    worker.task = std::move(task);
    worker.may_keep_team = true;
    worker.has_task.store(true, std::memory_order_release);
  }

  std::unique_ptr<Task> AwaitTask(Worker& worker) {
    const auto spin_until = std::chrono::steady_clock::now() + kStayAwake;
    const auto ready = [&] { return worker.has_task.load(std::memory_order_acquire); };
    while (!ready() && std::chrono::steady_clock::now() < spin_until) std::this_thread::yield();
    const auto sleeps_through = [&](std::chrono::milliseconds time) {
      std::unique_lock lock(mutex_);
      return !worker.wake.wait_for(lock, time, ready);
    };
    const auto is_done_with_team = [&] {
      std::unique_lock lock(mutex_);
      worker.wake.wait_for(lock, kKeepTeam, [&] { return ready() || !worker.may_keep_team; });
      return !ready();
    };
    if (!ready() && is_done_with_team()) {
      ReleaseOpenMpThreads();
      if (sleeps_through(kKeepCache - kKeepTeam) && !IsAnyTaskRunning()) ReleaseHostCache();
      std::unique_lock lock(mutex_);
      worker.wake.wait(lock, ready);
    }
    worker.has_task = false;
    return std::move(worker.task);
  }

  void BecomeFree(Worker& worker) {
    const std::lock_guard lock(mutex_);
    if (waiting_.empty() || !MayStartTask()) {
      idle_.push_back(&worker);
      return;
    }
    Assign(worker, std::move(waiting_.front()));
    waiting_.pop_front();
  }

  void Work(Worker& worker) {
    c10::setThreadName("torch-inference");
    for (;;) {
      std::unique_ptr<Task> task = AwaitTask(worker);
      task->Run();
      BecomeFree(worker);
      task->Finish();
      task.reset();
      --unfinished_tasks;
    }
  }

  std::mutex mutex_;
  std::deque<Worker> workers_;
  // Used as a stack, because the thread that ran last has warm caches and an OpenMP team.
  std::vector<Worker*> idle_;
  std::deque<std::unique_ptr<Task>> waiting_;
  int most_threads_ = kUsualMostThreads;
};

// exit() runs thread-local destructors first, then handlers and static destructors in reverse order of registration.
// A handler registered from here therefore runs before anything of LibTorch's is destroyed.
struct ExitGuard {
  ~ExitGuard() {
    if (!IsAnyTaskRunning()) return;
#ifdef __GLIBC__
    on_exit(
        [](int status, void*) {
          if (Drain(kExitGrace)) return;
          std::fflush(nullptr);
          std::_Exit(status);
        },
        nullptr);
#else
    // Without on_exit the status is unknown, so the process can only wait.
    std::atexit([] {
      while (!Drain(kExitGrace)) continue;
    });
#endif
  }
};

}  // namespace

void Submit(c10::Device device, std::unique_ptr<Task> task) { Pool::For(device).Submit(std::move(task)); }

void AllowThreads(c10::Device device, int count) { Pool::For(device).Allow(count); }

bool IsAnyTaskRunning() { return unfinished_tasks > 0; }

void ReleaseIdleTeams() { Pool::For(at::kCPU).ReleaseIdleTeams(); }

void GuardExit() { thread_local ExitGuard guard; }

}  // namespace ltn
