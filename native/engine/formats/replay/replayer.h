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

// Reports that calls of a method run as they would without the option. `reason` is worded to follow "it".
void WarnOfNoCapture(const std::string& method, const std::string& reason);

// Runs one method's calls, and replays a captured graph for the forms of them that recur.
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

  // Graphs that share their memory. A call has a bank to itself until its lane ends.
  struct Bank {
    std::unordered_map<std::string, Entry> entries;
    std::unordered_map<std::string, int> sightings;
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
