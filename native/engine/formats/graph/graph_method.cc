#include "engine/formats/graph/graph_method.h"

#include <torch/csrc/jit/python/update_graph_executor_opt.h>

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "engine/base/failure.h"
#include "engine/base/warnings.h"
#include "engine/devices/devices.h"
#include "engine/formats/graph/executor_steps.h"
#include "engine/formats/graph/graph_group.h"
#include "engine/formats/graph/inspection.h"
#include "engine/formats/graph/precision.h"
#include "engine/ir/fixed_work.h"
#include "engine/kernels/operators/table.h"
#include "engine/kernels/registry.h"
#include "engine/passes/matching/chain.h"
#include "engine/wire/describe.h"

namespace ltn {
namespace {

// Code behind an interface is not inlined, so a constant that it writes cannot be swapped for a copy.
bool CallsSubmodule(Graph& graph) {
  return AnyNode(graph, [](Node* node) { return node->kind() == prim::CallMethod && IsModule(node->input(0)); });
}

}  // namespace

// Empty Drop nodes are inserted to work around two faults of LibTorch's interpreter. First, it may run a loop while it
// is reading the next operator's inputs: in `x + loop(x)`, the loop then has the last use of `x` and frees it after one
// iteration. Second, it compiles a chain of inputs by recursion, so a long chain overflows the stack.
torch::jit::Code GraphMethod::CodeFor(Graph& graph, const Writes& writes) const {
  const GraphPtr copy = graph.copy();
  AddStopPoints(*copy, shared_.ContextFor(writes));
  for (Node* node : AllNodes(*copy)) {
    if (!IsOwnOperator(node)) continue;
    Value* result = InsertKernel("own_version", node, node->inputs().vec(), OwnOperatorKernel(node))->output();
    node->output()->replaceAllUsesWith(result->setType(node->output()->type()));
    node->destroy();
  }
  constexpr size_t kMaxChain = 512;
  size_t count = 0;
  for (Node* node : AllNodes(*copy)) {
    if (++count % kMaxChain == 0) copy->create(prim::Drop, 0)->insertAfter(node);
  }
  for (Node* loop : AllNodes(*copy)) {
    if (loop->kind() != prim::Loop) continue;
    for (Node* node = loop; node != nullptr; node = node->owningBlock()->owningNode()) {
      if (node->next()->kind() != prim::Drop) copy->create(prim::Drop, 0)->insertAfter(node);
    }
  }
  return torch::jit::Code(copy, Schema().name());
}

std::shared_ptr<Replayer> GraphMethod::ReplayerFor(Graph& graph, bool writes_constants) const {
  const LoadOptions& options = shared_.options;
  if (!options.cuda_graphs || !options.device.is_cuda() || lowered_.is_setter) return nullptr;
  const std::optional<std::string> obstacle = !options.optimize || options.grad ? "is not optimised"
                                              : !CudaGraph::IsAvailable()
                                                  ? "runs on a LibTorch whose graphs cannot be reached"
                                              : writes_constants ? "uses a tensor that a method writes"
                                                                 : WhyWorkIsNotFixed(graph);
  if (!obstacle) return std::make_shared<Replayer>(Schema().name());
  WarnOfNoCapture(Schema().name(), *obstacle);
  return nullptr;
}

std::shared_ptr<Planner> GraphMethod::PlannerFor(const Optimized& optimized,
                                                 std::shared_ptr<const Writes> writes) const {
  const auto is_on = [](const PassReport& report) { return report.name == kPlannedCalls && !report.failure; };
  if (std::ranges::none_of(optimized.reports, is_on) || std::ranges::count(writes_argument_, true) > 0) return nullptr;
  return std::make_shared<Planner>([this, graph = optimized.graph, writes = std::move(writes)] {
    return std::make_unique<GroupCode>(graph, shared_.tree, *writes, shared_.options.device);
  });
}

Optimized GraphMethod::Prepare(GraphPtr graph, const Writes& writes) const {
  const LoadOptions& options = shared_.options;
  if (options.dtype) ReconcileDtypes(graph, *options.dtype, shared_.tree.root());
  // Folded and packed weights have no gradients.
  if (!options.optimize || options.grad) {
    if (shared_.is_script) SplitAddmm(graph);
    return {graph, {}};
  }
  Optimized optimized = Optimize(*graph, shared_.ContextFor(writes));
  const auto is_quantized = [](const Node* node) {
    return node->hasAttribute(attr::dtype) && KernelOf(node) != nullptr && node->s(attr::dtype).starts_with("int");
  };
  if (options.quantize && Schema().name() == "forward" && !AnyNode(*optimized.graph, is_quantized)) {
    Warn(warning::kNotQuantized,
         "quantize: forward runs in float32. It has no linear layer or embedding with constant weights, or there are "
         "no kernels for this processor.");
  }
  for (const PassReport& report : optimized.reports) {
    if (!report.failure) continue;
    Warn(warning::kPassFailed,
         "The optimiser's pass \"" + report.name + "\" failed on " + Schema().name() +
             ", which runs without it. The answers are the same, but may be slower: " + *report.failure);
  }
  return optimized;
}

std::shared_ptr<const GraphMethod::Plan> GraphMethod::CurrentPlan() {
  const std::shared_ptr<const Writes> writes = shared_.writes();
  const std::lock_guard lock(mutex_);
  if (plan_ && plan_->writes == writes) return plan_;
  plan_.reset();
  // Constants made here outlive the call that happens to compile them, so they must be ordinary tensors.
  const c10::InferenceMode outside(false);
  const at::NoGradGuard no_grad;
  const GraphPtr graph = lowered_.graph->copy();
  std::vector<Location> constants = LiftWrittenConstants(*graph, *writes);
  Optimized optimized;
  shared_.originals->Compile([&] { return (optimized = Prepare(graph, *writes)).graph; });
  if (!shared_.options.device.is_cpu()) {
    KeepSizesOnHost(*optimized.graph);
    CheckIdsOnHost(*optimized.graph, shared_.tree);
  }
  torch::jit::Code code = CodeFor(*optimized.graph, *writes);
  std::shared_ptr<Replayer> replayer = ReplayerFor(*optimized.graph, !constants.empty());
  std::shared_ptr<Planner> planner = constants.empty() ? PlannerFor(optimized, writes) : nullptr;
  plan_ = std::make_shared<const Plan>(Plan{writes,
                                            std::move(optimized),
                                            std::move(constants),
                                            std::move(code),
                                            std::move(replayer),
                                            std::move(planner),
                                            {}});
  // Folded constants were computed on this stream, and the next call may read them from another.
  FinishCurrentStream(shared_.options.device);
  return plan_;
}

c10::IValue GraphMethod::Interpret(const Plan& plan, const torch::jit::Code& code, State& state,
                                   std::vector<c10::IValue> arguments) const {
  // Forks and calls through interfaces still go through LibTorch's executor.
  const torch::jit::GraphOptimizerEnabledGuard no_profiling(false);
  const auto& [root, constants, modules] = static_cast<GraphState&>(state).contents;
  if (!constants.empty() && CallsSubmodule(*plan.optimized.graph)) {
    throw Failure(code::kArgument,
                  "This model's traced code keeps state behind an interface, where it cannot be copied. So it can have "
                  "neither a warm-up nor a sequence.");
  }
  arguments.emplace(arguments.begin(), root);
  for (const Location& each : plan.constants)
    arguments.push_back(constants.empty() ? each.constant : constants.at(each));
  torch::jit::InterpreterState(code, ForkLauncher(shared_.options.device)).run(arguments);
  return std::move(arguments.back());
}

c10::IValue GraphMethod::Run(State& state, std::vector<c10::IValue> arguments) {
  const std::shared_ptr<const Plan> plan = CurrentPlan();
  if (auto planned = plan->planner ? plan->planner->Run(arguments) : std::nullopt) return std::move(*planned);
  const auto plain = [&](std::vector<c10::IValue> given) {
    return Interpret(*plan, plan->code, state, std::move(given));
  };
  return plan->replayer ? plan->replayer->Run(std::move(arguments), plain) : plain(std::move(arguments));
}

// This never replays a CUDA graph, because a replay would write to the graph's own copies of the arguments.
c10::IValue GraphMethod::RunInPlace(State& state, std::vector<c10::IValue> arguments) {
  const std::shared_ptr<const Plan> plan = CurrentPlan();
  return Interpret(*plan, plan->code, state, std::move(arguments));
}

c10::IValue GraphMethod::Profile(State& state, std::vector<c10::IValue> arguments, bool describes) {
  const std::shared_ptr<const Plan> plan = CurrentPlan();
  if (const std::lock_guard lock(mutex_); !plan->timed) {
    const GraphPtr graph = plan->optimized.graph->copy();
    Profiler profiler(*graph, shared_.tree.root(), shared_.options.device);
    plan->timed.emplace(std::move(profiler), CodeFor(*graph, *plan->writes));
  }
  return plan->timed->first.Time([&] { Interpret(*plan, plan->timed->second, state, std::move(arguments)); },
                                 describes);
}

const GroupCode& GraphMethod::GroupCodeOf(const Plan& plan) {
  const std::lock_guard lock(mutex_);
  if (plan.group_code) return *plan.group_code;
  plan.group_code.emplace(plan.optimized.graph, shared_.tree, *plan.writes, shared_.options.device);
  history()->tally.Reset(plan.group_code->sites);
  return *plan.group_code;
}

std::unique_ptr<GroupRunner> GraphMethod::BeginGroup(State& given) {
  const std::shared_ptr<const Plan> plan = CurrentPlan();
  const GroupCode& code = GroupCodeOf(*plan);
  auto& state = static_cast<GraphState&>(given);
  std::optional<std::string> obstacle = shared_.options.grad ? "was loaded with grad" : code.obstacle;
  for (const Location& each : code.changed_in_place) {
    if (std::ranges::count(state.slots, each) == 0) obstacle = "changes " + shared_.tree.NameOf(each) + " in place";
  }
  if (!obstacle) {
    return std::make_unique<GraphGroup>(std::shared_ptr<const GroupCode>(plan, &code), plan->constants, state,
                                        plan->replayer.get(), history()->tally);
  }
  Warn(warning::kNotBatchable, c10::str(Schema().name(), " runs its requests one by one, because it ", *obstacle,
                                        ". If its rows never mix, verify: 'results' joins them."));
  history()->tally.SetObstacle(*obstacle);
  return nullptr;
}

std::vector<int64_t> GraphMethod::DTypeParameters() { return FindDTypeParameters(*lowered_.graph); }

c10::IValue GraphMethod::Outline() { return OutlineResult(*lowered_.graph); }

c10::IValue GraphMethod::Optimization() {
  const std::shared_ptr<const Plan> plan = CurrentPlan();
  c10::impl::GenericList passes(c10::AnyType::get());
  for (const PassReport& report : plan->optimized.reports) {
    const int64_t changes =
        report.name == kPlannedCalls && plan->planner ? plan->planner->CountRecordings() : report.changes;
    passes.push_back(Record({{"name", report.name}, {"changes", changes}, {"failure", report.failure}}));
  }
  return Record({{"listing", plan->optimized.graph->toString(/*print_source_locations=*/false)},
                 {"passes", passes},
                 {"hasFixedWork", !WhyWorkIsNotFixed(*plan->optimized.graph)}});
}

}  // namespace ltn
