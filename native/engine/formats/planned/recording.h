// The work of a method for one form of arguments, with every tensor at a fixed place in one arena.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/formats/replay/call_form.h"
#include "engine/kernels/base/tasks.h"

namespace ltn {

// An operator that is not ours. It is called again, and must give results of the same form.
struct ForeignCall {
  struct Result {
    at::Tensor place;
    // Otherwise the result is a view of an argument, and must lie at `place` already.
    bool is_copied;
  };

  torch::jit::Operation run;
  torch::jit::Stack arguments;
  // The CallForm of the results. It includes those that are not tensors, such as a condition.
  std::string key;
  std::vector<Result> results;
};

// Its tensors do not own their places in the arena, which later tensors use again.
struct Recording {
  // The tasks of a stretch run in one parallel region.
  struct Stretch {
    std::vector<KernelTask> tasks;
    std::optional<ForeignCall> then;
  };

  // Returns nothing if the call takes another course than the recorded one. The arena must be leased.
  std::optional<c10::IValue> Replay(const std::vector<at::Tensor>& arguments);
  // Copies the result of the last run out of the arena.
  c10::IValue CopyOfResult() const;

  std::vector<at::Tensor> inputs;
  std::vector<Stretch> stretches;
  c10::IValue result;
  // The weights, and the tensors that follow from sizes alone, that the tasks read.
  std::vector<at::Tensor> constants;
};

// For tensors that are dense, and alike in sizes and strides.
void CopyBytes(const at::Tensor& to, const at::Tensor& from);

}  // namespace ltn
