#pragma once

#include <torch/csrc/jit/runtime/interpreter.h>

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "engine/program.h"
#include "engine/script/writes.h"

namespace ltn {

// What the methods of one module share. `writes` is replaced when a newly opened method adds to it.
class SharedModule {
 public:
  SharedModule(ObjectPtr root, LoadOptions options) : root(std::move(root)), options(std::move(options)) {}

  std::shared_ptr<const Writes> writes() const {
    const std::lock_guard lock(mutex_);
    return writes_;
  }

  void SetWrites(Writes writes) {
    const std::lock_guard lock(mutex_);
    if (writes != *writes_) writes_ = std::make_shared<const Writes>(std::move(writes));
  }

  const ObjectPtr root;
  const LoadOptions options;

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<const Writes> writes_ = std::make_shared<const Writes>();
};

// Runs its own optimised copy of a method's graph on the one, unfrozen module, so all methods share one state.
// The graph goes straight to the interpreter: LibTorch's executor would stall to profile and specialise it.
class ScriptMethod : public Callable {
 public:
  ScriptMethod(const SharedModule& shared, ObjectPtr self, c10::FunctionSchema schema, GraphPtr inlined);

  const c10::FunctionSchema& Schema() const override { return schema_; }
  c10::IValue Run(std::vector<c10::IValue> arguments, bool rehearsal) override;
  std::vector<int64_t> Widenable() override;
  c10::IValue Outline() override;
  std::string Listing() override;

  std::unique_ptr<ScriptMethod> Widen();
  // Otherwise the first call does it.
  void Compile() { CurrentPlan(); }

 private:
  struct Plan {
    std::shared_ptr<const Writes> writes;
    GraphPtr graph;
    torch::jit::Code code;
  };

  std::shared_ptr<const Plan> CurrentPlan();

  const SharedModule& shared_;
  const ObjectPtr self_;
  const c10::FunctionSchema schema_;
  // Only read: the analysis of writes shares it.
  const GraphPtr inlined_;
  std::mutex mutex_;
  std::shared_ptr<const Plan> plan_;
};

}  // namespace ltn
