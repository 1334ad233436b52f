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

// A shorter call has used no second thread.
constexpr microseconds kMinWatchedCall{25};
// What happens in a longer gap between calls says nothing about them.
constexpr milliseconds kMaxGap{2};
constexpr microseconds kReadingIntervalForEachThread{500};
// Long enough for a burst of the collector or the compiler not to count.
constexpr milliseconds kVerdictAfter{60};
constexpr double kMinCoresLost = 0.4;
constexpr milliseconds kShortestRetreat{250};
constexpr milliseconds kLongestRetreat{4000};

// For the whole process, since all its teams share the cores.
class Retreat {
 public:
  int SizeAt(Clock::time_point now, int full) const {
    return now < until_.load() ? std::min(size_.load(), full) : full;
  }

  void ShrinkTo(int size, Clock::time_point now) {
    const std::lock_guard lock(mutex_);
    const bool is_still_crowded = now < until_.load() + kLongestRetreat / 4;
    length_ = is_still_crowded ? std::min(2 * length_, kLongestRetreat) : kShortestRetreat;
    size_ = size;
    until_ = now + length_;
  }

 private:
  std::mutex mutex_;
  milliseconds length_{};
  std::atomic<int> size_{1};
  std::atomic<Clock::time_point> until_{};
};

Retreat retreat;
std::atomic<bool> is_supported{true};

// How long the members of one thread's team have waited for cores.
class TeamMeter {
 public:
  ~TeamMeter() { Close(); }

  void BeginCall(Clock::time_point now) {
    const Clock::duration gap = now - last_call_ended_;
    if (gap > kMaxGap) return Restart(now);
    // Between calls, JavaScript takes the core of a thread that only spins, which costs nothing.
    waited_ -= gap;
    watched_ -= gap;
  }

  // Now and then, the cores that the team has lacked.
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
    if (watched_ < kVerdictAfter) return std::nullopt;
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

  // Nothing once a member has ended. The second number in each file is its time in line, in nanoseconds.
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

YieldingTeam::YieldingTeam() {
  const int full = ThreadCount();
  if (full == 1 || ThreadCountIsFixed() || !is_supported) return;
  start_ = Clock::now();
  size_ = retreat.SizeAt(start_, full);
  if (size_ > 1) meter.BeginCall(start_);
  if (size_ == full) return;
  // LibTorch sets a thread's count when it is first asked for it, which would undo this.
  at::get_num_threads();
  SetTeamSize(size_);
}

YieldingTeam::~YieldingTeam() {
  if (size_ == 0) return;
  const Clock::time_point now = Clock::now();
  const auto lost = size_ > 1 && now - start_ >= kMinWatchedCall ? meter.EndCall(now, size_) : std::nullopt;
  if (lost >= kMinCoresLost) retreat.ShrinkTo(std::max(1, size_ - static_cast<int>(std::ceil(*lost))), now);
  if (size_ != ThreadCount()) SetTeamSize(ThreadCount());
}
#else
YieldingTeam::YieldingTeam() {}

YieldingTeam::~YieldingTeam() {}
#endif

}  // namespace ltn
