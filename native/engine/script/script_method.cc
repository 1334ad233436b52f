#include "engine/script/script_method.h"

#include <torch/csrc/jit/python/update_graph_executor_opt.h>

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "engine/devices.h"
#include "engine/passes/passes.h"
#include "engine/script/inspection.h"

namespace ltn {

ScriptMethod::ScriptMethod(const SharedModule& shared, ObjectPtr self, c10::FunctionSchema schema, GraphPtr inlined)
    : shared_(shared), self_(std::move(self)), schema_(std::move(schema)), inlined_(std::move(inlined)) {}

std::shared_ptr<const ScriptMethod::Plan> ScriptMethod::CurrentPlan() {
  const std::shared_ptr<const Writes> writes = shared_.writes();
  const std::lock_guard lock(mutex_);
  if (plan_ && plan_->writes == writes) return plan_;
  plan_.reset();
  // Constants made here outlive the call that happens to compile them, so they must be ordinary tensors.
  const c10::InferenceMode outside(false);
  const at::NoGradGuard no_grad;
  const auto plan = [&](GraphPtr graph) {
    return std::make_shared<const Plan>(Plan{writes, graph, torch::jit::Code(graph, schema_.name())});
  };
  // Folded and packed weights have no gradients.
  if (shared_.options.optimize && !shared_.options.grad) {
    try {
      GraphPtr graph = inlined_->copy();
      Optimize(graph, self_, shared_.root, *writes, shared_.options.device);
      plan_ = plan(graph);
    } catch (const std::exception&) {
      // The plain graph gives the same answers.
    }
  }
  if (!plan_) plan_ = plan(inlined_->copy());
  // Folded constants were computed on this stream, and the next call may read them from another.
  FinishCurrentStream(shared_.options.device);
  return plan_;
}

c10::IValue ScriptMethod::Run(std::vector<c10::IValue> arguments, bool rehearsal) {
  const std::shared_ptr<const Plan> plan = CurrentPlan();
  // Forks and calls through interfaces still go through LibTorch's executor.
  const torch::jit::GraphOptimizerEnabledGuard no_profiling(false);
  arguments.emplace(arguments.begin(), rehearsal && plan->writes->Any() ? self_->deepcopy() : self_);
  torch::jit::InterpreterState(plan->code, ForkLauncher(shared_.options.device)).run(arguments);
  return std::move(arguments.back());
}

std::vector<int64_t> ScriptMethod::Widenable() { return FindWidenableParameters(*inlined_); }

c10::IValue ScriptMethod::Outline() { return OutlineResult(*inlined_); }

std::string ScriptMethod::Listing() { return CurrentPlan()->graph->toString(/*print_source_locations=*/false); }

std::unique_ptr<ScriptMethod> ScriptMethod::Widen() {
  GraphPtr graph = inlined_->copy();
  std::vector<c10::Argument> parameters = schema_.arguments();
  for (const int64_t position : FindWidenableParameters(*graph)) {
    parameters[position] = c10::Argument(parameters[position].name(), WidenParameter(*graph, position));
  }
  return std::make_unique<ScriptMethod>(shared_, self_, schema_.cloneWithArguments(parameters), graph);
}

}  // namespace ltn
