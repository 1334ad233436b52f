#pragma once

#include <torch/csrc/jit/runtime/interpreter.h>

#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "engine/formats/graph/file_state.h"
#include "engine/formats/graph/lowering.h"
#include "engine/formats/graph/profiler.h"
#include "engine/formats/planned/planner.h"
#include "engine/formats/replay/replayer.h"
#include "engine/ir/writes.h"
#include "engine/lockstep/code.h"
#include "engine/passes/optimize.h"
#include "engine/program/program.h"

namespace ltn {

// What the methods of one module share. `writes` is replaced when a newly opened method adds to it.
class SharedModule {
 public:
  SharedModule(const torch::jit::Module& module, LoadOptions options, bool is_script)
      : tree(module), options(std::move(options)), is_script(is_script) {}

  std::shared_ptr<const Writes> writes() const {
    const std::lock_guard lock(mutex_);
    return writes_;
  }

  void SetWrites(Writes writes) {
    const std::lock_guard lock(mutex_);
    if (writes != *writes_) writes_ = std::make_shared<const Writes>(std::move(writes));
  }

  PassContext ContextFor(const Writes& writes) const {
    return {tree, writes, options.device, *originals, options.quantize};
  }

  const ModuleTree tree;
  const LoadOptions options;
  const bool is_script;
  // Set after the weights have their final dtype, and before any method is compiled.
  mutable std::optional<PackedOriginals> originals;

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<const Writes> writes_ = std::make_shared<const Writes>();
};

// Runs its own optimised copy of a method's graph on an unfrozen module, so all methods see the same state.
// The graph goes straight to the interpreter: LibTorch's executor would stall to profile and specialise it.
class GraphMethod : public Callable {
 public:
  GraphMethod(const SharedModule& shared, LoweredMethod lowered, std::vector<bool> writes_argument)
      : shared_(shared), lowered_(std::move(lowered)), writes_argument_(std::move(writes_argument)) {}

  const c10::FunctionSchema& Schema() const override { return lowered_.schema; }
  c10::IValue Run(State& state, std::vector<c10::IValue> arguments) override;
  c10::IValue RunInPlace(State& state, std::vector<c10::IValue> arguments) override;
  c10::IValue Profile(State& state, std::vector<c10::IValue> arguments, bool describes) override;
  std::unique_ptr<GroupRunner> BeginGroup(State& state) override;
  bool MayWrite(size_t position) const override { return shared_.options.grad || writes_argument_.at(position); }
  std::vector<int64_t> DTypeParameters() override;
  std::vector<int64_t> Widenable() override { return lowered_.widenable; }
  c10::IValue Outline() override;
  c10::IValue Optimization() override;

  // A method that is not compiled in advance is compiled by its first call.
  void Compile() { CurrentPlan(); }

 private:
  struct Plan {
    std::shared_ptr<const Writes> writes;
    Optimized optimized;
    // The constants that some method writes. The graph takes them as inputs, after its arguments.
    std::vector<Location> constants;
    torch::jit::Code code;
    // Null without `cudaGraphs`, and for a method that cannot be captured.
    std::shared_ptr<Replayer> replayer;
    // Null for a method that cannot be planned, as on a GPU.
    std::shared_ptr<Planner> planner;
    // Compiled when the method first runs a group in lockstep.
    mutable std::optional<GroupCode> group_code;
    // Made when the method is first profiled.
    mutable std::optional<std::pair<Profiler, torch::jit::Code>> timed = {};
  };

  std::shared_ptr<const Plan> CurrentPlan();
  const GroupCode& GroupCodeOf(const Plan& plan);
  c10::IValue Interpret(const Plan& plan, const torch::jit::Code& code, State& state,
                        std::vector<c10::IValue> arguments) const;
  torch::jit::Code CodeFor(Graph& graph, const Writes& writes) const;
  std::shared_ptr<Replayer> ReplayerFor(Graph& graph, bool writes_constants) const;
  std::shared_ptr<Planner> PlannerFor(const Optimized& optimized, std::shared_ptr<const Writes> writes) const;
  Optimized Prepare(GraphPtr graph, const Writes& writes) const;

  const SharedModule& shared_;
  const LoweredMethod lowered_;
  const std::vector<bool> writes_argument_;
  std::mutex mutex_;
  std::shared_ptr<const Plan> plan_;
};

}  // namespace ltn
