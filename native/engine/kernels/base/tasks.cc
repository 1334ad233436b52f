// Each thread owns one contiguous share of a task, so that from layer to layer it meets the data in its own cache. A
// thread that is done takes pieces from the end of another's share, because cores seldom run at the same speed.
//
// Threads wait for a task's pieces to be done, and never for each other. So the first thread can finish alone.
#include "engine/kernels/base/tasks.h"

#include <ATen/Parallel.h>

#include <algorithm>
#include <atomic>
#include <memory>
#include <thread>

#include "engine/threads/stop.h"

namespace ltn {
namespace {

// With less work than this for each, another thread costs more than it saves.
constexpr double kMinThreadWork = 50'000;
// Taking a smaller piece from another thread costs more than it saves.
constexpr double kMinPieceWork = 100'000;
constexpr int64_t kMaxPiecesInShare = 32;
// If every thread looked at every share, a large team would spend its time on that.
constexpr int kNeighbours = 2;

template <class IsOver>
void SpinUntil(const IsOver& is_over) {
  constexpr int kSpinsBeforeYielding = 2000;
  for (int spins = 0; !is_over(); spins += spins < kSpinsBeforeYielding) {
    if (spins == kSpinsBeforeYielding) std::this_thread::yield();
#if defined(__GNUC__) && defined(__x86_64__)
    __builtin_ia32_pause();
#endif
  }
}

// How many pieces have been taken from the front of a share, and in the high half from its back.
struct alignas(64) Counter {
  std::atomic<uint32_t> value = 0;
};

class Team {
 public:
  Team(c10::ArrayRef<KernelTask> tasks, int size, bool may_stop) : tasks_(tasks), may_stop_(may_stop) {
    size_t counters = 0;
    for (const KernelTask& task : tasks) {
      const int threads = std::min(size, ThreadsFor(task.items, task.work));
      const double most = std::min<int64_t>(kMaxPiecesInShare, task.items / threads);
      const auto in_share =
          static_cast<uint32_t>(std::max(1.0, std::min(most, task.work / kMinPieceWork * task.items / threads)));
      splits_.push_back({threads, in_share, counters});
      counters += threads + 1;
    }
    counters_ = std::make_unique<Counter[]>(counters);
  }

  void Work(int member) {
    try {
      for (size_t index = 0; index < tasks_.size() && !has_failed_.load(std::memory_order_relaxed); ++index) {
        TORCH_CHECK(member > 0 || !may_stop_ || !StopScope::IsSet(), "The call was stopped.");
        Help(member, index);
      }
    } catch (...) {
      has_failed_ = true;
      throw;
    }
  }

 private:
  struct Split {
    int threads;
    uint32_t in_share;
    // The position of the count of finished pieces, which the shares' counters follow.
    size_t first_counter;

    uint32_t pieces() const { return threads * in_share; }
  };

  void Help(int member, size_t index) {
    const KernelTask& task = tasks_[index];
    const Split& split = splits_[index];
    std::atomic<uint32_t>& finished = counters_[split.first_counter].value;
    if (split.threads == 1 && member == 0) {
      task.run(0, task.items);
      return finished.store(split.pieces(), std::memory_order_release);
    }
    if (member < split.threads) {
      const int shares = member == 0 ? split.threads : std::min(split.threads, 1 + kNeighbours);
      uint32_t pieces = 0;
      for (int step = 0; step < shares; ++step)
        pieces += Drain(task, split, (member + step) % split.threads, step == 0);
      finished.fetch_add(pieces, std::memory_order_release);
    }
    // The end of the region waits for the last task.
    if (index + 1 == tasks_.size()) return;
    SpinUntil([&] { return finished.load(std::memory_order_acquire) == split.pieces() || has_failed_; });
  }

  // Takes half of what is left of a share, again and again. Returns how many pieces that came to.
  uint32_t Drain(const KernelTask& task, const Split& split, int share, bool is_own) {
    std::atomic<uint32_t>& taken = counters_[split.first_counter + 1 + share].value;
    const auto item_at = [&](int64_t piece) {
      const int64_t pieces = split.pieces();
      return task.items / pieces * piece + task.items % pieces * piece / pieces;
    };
    uint32_t total = 0;
    for (uint32_t seen = taken.load(std::memory_order_relaxed);;) {
      const uint32_t front = seen & 0xffff, back = split.in_share - (seen >> 16), count = (back - front + 1) / 2;
      if (count == 0) return total;
      if (!taken.compare_exchange_weak(seen, seen + (is_own ? count : count << 16), std::memory_order_relaxed))
        continue;
      const int64_t first = share * split.in_share + (is_own ? front : back - count);
      task.run(item_at(first), item_at(first + count));
      total += count;
      seen = taken.load(std::memory_order_relaxed);
    }
  }

  const c10::ArrayRef<KernelTask> tasks_;
  const bool may_stop_;
  c10::SmallVector<Split, 1> splits_;
  std::unique_ptr<Counter[]> counters_;
  alignas(64) std::atomic<bool> has_failed_ = false;
};

}  // namespace

int ThreadsFor(int64_t items, int64_t work) {
  const double worth = std::min<double>(items, work / kMinThreadWork * items);
  return worth < 2 || at::in_parallel_region() ? 1 : std::min<double>(worth, at::get_num_threads());
}

void RunTasks(c10::ArrayRef<KernelTask> tasks, bool may_stop) {
  int size = 1;
  for (const KernelTask& task : tasks) size = std::max(size, ThreadsFor(task.items, task.work));
  if (size == 1) {
    for (const KernelTask& task : tasks) {
      TORCH_CHECK(!may_stop || !StopScope::IsSet(), "The call was stopped.");
      task.run(0, task.items);
    }
    return;
  }
  Team team(tasks, size, may_stop);
  at::parallel_for(0, size, 1, [&](int64_t member, int64_t) { team.Work(member); });
}

}  // namespace ltn
