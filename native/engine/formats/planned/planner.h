// Runs a CPU method from a recording, once it has met the same form of arguments a few times. See
// docs/internals/planned-calls.md.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "engine/formats/planned/recorder.h"

namespace ltn {

class Planner {
 public:
  // `compile` is called when a first call is to be recorded.
  explicit Planner(std::function<std::unique_ptr<GroupCode>()> compile) : compile_(std::move(compile)) {}

  // Returns nothing for a call that the interpreter must run. That includes any that fails, so that it gets the usual
  // error.
  std::optional<c10::IValue> Run(const std::vector<c10::IValue>& arguments);

  int64_t CountRecordings();

 private:
  struct Entry {
    int calls = 0;
    bool is_refused = false;
    Recorded recorded;
    int64_t last_used = 0;
  };

  std::optional<c10::IValue> Replay(const std::string& key, Recording& recording, const CallForm& form);
  std::optional<c10::IValue> RunAndRecord(const std::string& key, const std::vector<c10::IValue>& arguments,
                                          char* arena);
  void Settle(const std::string& key, Recorded recorded);
  bool MakeRoom();

  const std::function<std::unique_ptr<GroupCode>()> compile_;
  std::once_flag compiling_;
  std::unique_ptr<GroupCode> code_;
  std::atomic<bool> has_given_up_ = false;

  std::mutex mutex_;
  // By the key of a CallForm and the address of an arena.
  std::unordered_map<std::string, Entry> entries_;
  int64_t calls_ = 0;
  int64_t recordings_ = 0;
  int64_t kept_bytes_ = 0;
  int failures_ = 0;
};

}  // namespace ltn
