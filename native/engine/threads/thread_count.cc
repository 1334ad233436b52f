#include "engine/threads/thread_count.h"

#include <atomic>
#include <mutex>
#include <string>
#include <utility>

#ifdef __linux__
#include <dlfcn.h>
#endif

#include "engine/base/failure.h"
#include "engine/base/torch.h"

namespace ltn {
namespace {

std::atomic<int> chosen_count{0};
std::atomic<bool> count_is_fixed{false};
std::mutex setting;
// The count applied to this thread, or -1 if the thread has no team: before it computes, and after a release.
thread_local int applied = -1;

void SetInterOp(int count) {
  try {
    at::set_num_interop_threads(count);
  } catch (const c10::Error&) {
    if (std::cmp_equal(count, at::get_num_interop_threads())) return;
    throw Failure(code::kArgument, "options.interopThreads: it is already " +
                                       std::to_string(at::get_num_interop_threads()) +
                                       ", and LibTorch lets a process set it only once, before any model forks.");
  }
}

}  // namespace

void SetThreadCounts(int intra_op, int inter_op, bool is_fixed) {
  const std::lock_guard lock(setting);
  if (inter_op > 0) SetInterOp(inter_op);
  if (intra_op > 0) count_is_fixed = is_fixed;
  if (intra_op <= 0 || intra_op == chosen_count) return;
  // set_num_threads also starts a second pool, for mobile kernels, so skip the call if it would change nothing.
  if (chosen_count != 0 || intra_op != at::get_num_threads()) at::set_num_threads(intra_op);
  chosen_count = intra_op;
}

int ThreadCount() { return chosen_count != 0 ? chosen_count.load() : at::get_num_threads(); }

bool ThreadCountIsChosen() { return chosen_count != 0; }

bool ThreadCountIsFixed() { return count_is_fixed; }

void ApplyThreadCount() {
  const int wanted = chosen_count.load(std::memory_order_acquire);
  if (applied == wanted) return;
  at::init_num_threads();
  applied = wanted;
}

void ReleaseOpenMpThreads() {
  if (std::exchange(applied, -1) == -1) return;
#ifdef __linux__
  // Only GNU's OpenMP runtime needs the pause. In LLVM's and Intel's, it would also end other threads' teams.
  static const auto pause = dlsym(RTLD_DEFAULT, "__kmpc_fork_call") == nullptr
                                ? reinterpret_cast<int (*)(int)>(dlsym(RTLD_DEFAULT, "omp_pause_resource_all"))
                                : nullptr;
  constexpr int kSoftPause = 1;
  if (pause != nullptr) pause(kSoftPause);
#endif
}

}  // namespace ltn
