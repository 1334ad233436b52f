#include "engine/threads/crowding.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdlib>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "engine/base/torch.h"
#include "engine/threads/thread_count.h"

#if defined(__linux__) && defined(_OPENMP)
#define LTN_SEES_CROWDING
#include <dlfcn.h>
#include <fcntl.h>
#include <omp.h>
#include <unistd.h>
#endif

namespace ltn {

#ifdef LTN_SEES_CROWDING
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::microseconds;
using std::chrono::milliseconds;

// A shorter call has not used a second thread.
constexpr microseconds kMinWatchedCall{25};
// Delays during a longer gap between calls say nothing about the calls, so they are discarded.
constexpr milliseconds kMaxGap{2};
constexpr microseconds kReadingIntervalForEachThread{500};
// The measurement window, long enough that a burst of garbage collection or JIT compilation does not count.
constexpr milliseconds kMeasurementWindow{60};
constexpr double kMinCoresLost = 0.4;
constexpr milliseconds kShortestBackoff{250};
constexpr milliseconds kLongestBackoff{4000};

// The reduced team size and when it expires. It is process-wide, because all teams share the cores.
class Backoff {
 public:
  int SizeAt(Clock::time_point now, int full) const {
    return now < until_.load() ? std::min(size_.load(), full) : full;
  }

  void ShrinkTo(int size, Clock::time_point now) {
    const std::lock_guard lock(mutex_);
    const bool is_still_crowded = now < until_.load() + kLongestBackoff / 4;
    length_ = is_still_crowded ? std::min(2 * length_, kLongestBackoff) : kShortestBackoff;
    size_ = size;
    until_ = now + length_;
  }

 private:
  std::mutex mutex_;
  milliseconds length_{};
  std::atomic<int> size_{1};
  std::atomic<Clock::time_point> until_{};
};

Backoff backoff;
std::atomic<bool> is_supported{true};

// Measures how long the threads of one team have waited for a core.
class TeamMeter {
 public:
  ~TeamMeter() { Close(); }

  void BeginCall(Clock::time_point now) {
    const Clock::duration gap = now - last_call_ended_;
    if (gap > kMaxGap) return Restart(now);
    // Between calls, JavaScript displaces a thread that is only spinning, which costs nothing. Discount that time.
    waited_ -= gap;
    watched_ -= gap;
  }

  // At the end of each measurement window, returns the average number of cores that the team lacked.
  std::optional<double> EndCall(Clock::time_point now, int size) {
    last_call_ended_ = now;
    if (now - read_at_ < size * kReadingIntervalForEachThread) return std::nullopt;
    const std::optional<Clock::duration> total = std::ssize(files_) == size ? Read() : std::nullopt;
    if (!total) {
      Open(size);
      return std::nullopt;
    }
    waited_ += *total - std::exchange(total_, *total);
    watched_ += now - std::exchange(read_at_, now);
    if (watched_ < kMeasurementWindow) return std::nullopt;
    return 1.0 * std::exchange(waited_, {}).count() / std::exchange(watched_, {}).count();
  }

 private:
  void Open(int size) {
    Close();
    files_.assign(size, -1);
    int* files = files_.data();
#pragma omp parallel num_threads(size)
    files[omp_get_thread_num()] = open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
    is_supported = files_[0] >= 0;
    Restart(Clock::now());
  }

  void Close() {
    for (const int file : std::exchange(files_, {})) {
      if (file >= 0) close(file);
    }
  }

  void Restart(Clock::time_point now) {
    total_ = Read().value_or(Clock::duration());
    read_at_ = now;
  }

  // The team's total run-queue delay, which is each file's second number, in nanoseconds. Empty if a thread has ended.
  std::optional<Clock::duration> Read() const {
    std::chrono::nanoseconds total{};
    for (const int file : files_) {
      char text[96] = {};
      if (pread(file, text, sizeof text - 1, 0) <= 0) return std::nullopt;
      char* second = nullptr;
      std::strtoll(text, &second, 10);
      total += std::chrono::nanoseconds(std::strtoll(second, nullptr, 10));
    }
    return total;
  }

  std::vector<int> files_;
  Clock::time_point last_call_ended_, read_at_;
  Clock::duration total_{}, waited_{}, watched_{};
};

thread_local TeamMeter meter;

void SetTeamSize(int size) {
  static const auto set_for_mkl = reinterpret_cast<int (*)(int)>(dlsym(RTLD_DEFAULT, "MKL_Set_Num_Threads_Local"));
  omp_set_num_threads(size);
  if (set_for_mkl != nullptr) set_for_mkl(size);
}

}  // namespace

AdaptiveTeam::AdaptiveTeam() {
  const int full = ThreadCount();
  if (full == 1 || ThreadCountIsFixed() || !is_supported) return;
  start_ = Clock::now();
  size_ = backoff.SizeAt(start_, full);
  if (size_ > 1) meter.BeginCall(start_);
  if (size_ == full) return;
  // LibTorch initializes a thread's count on first use. Trigger that now, or it would undo SetTeamSize.
  at::get_num_threads();
  SetTeamSize(size_);
}

AdaptiveTeam::~AdaptiveTeam() {
  if (size_ == 0) return;
  const Clock::time_point now = Clock::now();
  const auto lost = size_ > 1 && now - start_ >= kMinWatchedCall ? meter.EndCall(now, size_) : std::nullopt;
  if (lost >= kMinCoresLost) backoff.ShrinkTo(std::max(1, size_ - static_cast<int>(std::ceil(*lost))), now);
  if (size_ != ThreadCount()) SetTeamSize(ThreadCount());
}
#else
AdaptiveTeam::AdaptiveTeam() {}

AdaptiveTeam::~AdaptiveTeam() {}
#endif

}  // namespace ltn
