// The `cudaGraphs` option. docs/gpu.md describes it, and docs/internals/devices.md says why it is safe.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "engine/formats/replay/captured_call.h"

namespace ltn {

// Warns that a method runs without CUDA graphs. `reason` is a phrase that follows "it".
void WarnOfNoCapture(const std::string& method, const std::string& reason);

// Runs one method's calls. When calls of the same CallForm recur, it captures a CUDA graph and replays that.
class Replayer : public std::enable_shared_from_this<Replayer> {
 public:
  explicit Replayer(std::string method) : method_(std::move(method)) {}

  c10::IValue Run(std::vector<c10::IValue> arguments, const PlainCall& call);

 private:
  struct Entry {
    std::unique_ptr<CapturedCall> captured;
    bool is_compared = false;
    int64_t last_used = 0;
  };

  // A set of graphs that share one memory pool. A call has exclusive use of a bank until the call's lane ends.
  struct Bank {
    std::unordered_map<std::string, Entry> entries;
    std::unordered_map<std::string, int> call_counts;
    int64_t calls = 0;
  };

  Bank& TakeBank();
  bool MakeRoom(Bank& bank);
  c10::IValue RunAndCapture(Bank& bank, const std::string& key, std::vector<c10::IValue> arguments,
                            const PlainCall& call);
  void GiveUp(const std::string& reason);

  const std::string method_;
  std::atomic<bool> has_given_up_{false};
  std::mutex mutex_;
  std::vector<std::unique_ptr<Bank>> free_banks_;
};

}  // namespace ltn
