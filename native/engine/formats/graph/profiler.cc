#include "engine/formats/graph/profiler.h"

#include <c10/core/CPUAllocator.h>
#include <c10/util/ScopeExit.h>

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "engine/devices/devices.h"
#include "engine/ir/source_places.h"
#include "engine/kernels/base/launch.h"
#include "engine/kernels/base/library_work.h"
#include "engine/kernels/registry.h"
#include "engine/wire/describe.h"

namespace ltn {
namespace {

// A trace of more would not be worth opening. The sums go on.
constexpr size_t kMaxEvents = 200'000;

class Stopwatch final : public TaskRecorder {
 public:
  using Clock = std::chrono::steady_clock;

  Stopwatch(size_t sites, c10::Device device)
      : microseconds(sites), runs(sites), used_libtorch(sites), device_(device) {}

  // An operator that did any work on our kernels may have had LibTorch prepare for that, which is no fallback.
  void Mark(size_t site) {
    FinishCurrentStream(device_);
    const std::chrono::nanoseconds taken = Clock::now() - last_;
    microseconds[site] += taken.count() / 1000.0;
    ++runs[site];
    if (events.size() < 2 * kMaxEvents) events.insert(events.end(), {static_cast<int64_t>(site), taken.count()});
    if (saw_libtorch && !saw_own_work_) used_libtorch[site] = true;
    saw_libtorch = saw_own_work_ = false;
    last_ = Clock::now();
  }

  c10::Allocator* allocator() override { return c10::GetCPUAllocator(); }
  void Add(KernelTask) override { saw_own_work_ = true; }
  void NoteOtherWork() override { saw_own_work_ = true; }

  inline static thread_local Stopwatch* running = nullptr;

  std::vector<double> microseconds;
  std::vector<int64_t> runs;
  std::vector<bool> used_libtorch;
  std::vector<int64_t> events;
  bool saw_libtorch = false;

 private:
  const c10::Device device_;
  Clock::time_point last_ = Clock::now();
  bool saw_own_work_ = false;
};

class MarkKernel : public Kernel {
 public:
  explicit MarkKernel(size_t site) : site_(site) {}

  Independence IndependentParts() const override { TORCH_INTERNAL_ASSERT(false, "A timed graph is never batched."); }
  void Run(torch::jit::Stack&, size_t) override { Stopwatch::running->Mark(site_); }

 private:
  const size_t site_;
};

}  // namespace

Profiler::Profiler(Graph& graph, const ObjectPtr& root, c10::Device device) : device_(device) {
  for (Node* node : AllNodes(graph)) {
    // The time of the nodes that only handle values is too short to measure, and goes to the next operator.
    if (node->kind().is_prim() && !Is(node, {"CallMethod", "CallFunction", "ConstantChunk"})) continue;
    const std::string name = KernelOf(node) != nullptr ? node->s(attr::name) : node->kind().toUnqualString();
    const torch::jit::WithInsertPoint after(node->next());
    Value* owner = graph.insertConstant(OwnerOf(std::make_unique<MarkKernel>(sites_.size())));
    graph.insertNode(graph.create(OwnOperator("mark"), {owner}, 0));
    sites_.push_back({name, ModulePathOf(node, root), SourcePlaceOf(node)});
  }
}

c10::IValue Profiler::Time(const std::function<void()>& run, bool describes) const {
  std::optional<LibraryWorkObserver> observer;
  if (describes) observer.emplace([](const at::RecordFunction&) { Stopwatch::running->saw_libtorch = true; });
  Stopwatch stopwatch(sites_.size(), device_);
  {
    Stopwatch::running = &stopwatch;
    TaskRecorder::current = describes ? &stopwatch : nullptr;
    const auto stop =
        c10::make_scope_exit([&] { observer.reset(), TaskRecorder::current = Stopwatch::running = nullptr; });
    run();
  }
  c10::impl::GenericList sites(c10::AnyType::get());
  for (size_t index = 0; describes && index < sites_.size(); ++index) {
    const auto& [name, module, place] = sites_[index];
    const bool used_libtorch = stopwatch.used_libtorch[index];
    sites.push_back(Record({{"name", name}, {"module", module}, {"place", place}, {"usedLibTorch", used_libtorch}}));
  }
  return Record({{"sites", sites},
                 {"microseconds", stopwatch.microseconds},
                 {"runs", stopwatch.runs},
                 {"events", stopwatch.events}});
}

}  // namespace ltn
