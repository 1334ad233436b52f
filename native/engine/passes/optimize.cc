#include "engine/passes/optimize.h"

#include <cstdlib>
#include <map>
#include <string>

#include "engine/base/failure.h"
#include "engine/kernels/base/kernel_choice.h"
#include "engine/kernels/full_range.h"

namespace ltn {
namespace {

struct Pass {
  const char* name;
  bool (*applies)(const PassContext&);
  int (*run)(Graph&, const PassContext&);
};

bool Everywhere(const PassContext&) { return true; }
bool OnCpu(const PassContext& context) { return context.device.is_cpu(); }
bool WithKernels(const PassContext& context) { return OnCpu(context) && ChosenKernels() != nullptr; }
bool WhereInt8MayOverflow(const PassContext& context) { return OnCpu(context) && Int8EnginesMayOverflow(); }
bool OnDevice(const PassContext& context) { return !context.device.is_cpu(); }

// These run first, and may meet any weight absent.
constexpr Pass kFoldingPasses[] = {
    {"gradient-checks", Everywhere, FoldGradientChecks},
    {"freezing", Everywhere, FreezeAttributes},
    {"folding", Everywhere, FoldConstants},
};

constexpr Pass kPasses[] = {
    {"sizes", Everywhere, ComputeSizesAsInts},
    {"idle-dropout", Everywhere, RemoveIdleDropout},
    {"encoder-layers", WithKernels, WriteOutEncoderLayers},
    {"attention", Everywhere, FuseAttention},
    {"formulas", WithKernels, FuseFormulas},
    {"linear-layers", WithKernels, PackLinearLayers},
    {"sibling-layers", WithKernels, JoinSiblingLayers},
    {"embeddings", WithKernels, PackEmbeddings},
    {"recurrent-layers", WithKernels, PackRecurrentLayers},
    {"convolutions", WithKernels, PackConvolutions},
    {"joined-convolutions", WithKernels, JoinConvolutions},
    {"bands", WithKernels, RunConvolutionsInBands},
    {"batch-norms", OnDevice, FoldBatchNorms},
    {"channels-last", OnDevice, StoreWeightsChannelsLast},
    {"int8-range", WhereInt8MayOverflow, GuardInt8Layers},
    {"repeated-values", Everywhere, ShareRepeatedValues},
    {"elementwise", WithKernels, FuseElementwise},
    {"own-operators", WithKernels, UseOwnOperators},
    {"cache-writes", OnCpu, LoopCacheWrites},
    // The Planner does its work as calls come. It is listed so that it is reported, and can be turned off, as a pass
    // is.
    {kPlannedCalls, WithKernels, [](Graph&, const PassContext&) { return 0; }},
};

// LIBTORCH_NODE_FAIL_PASS disables the named pass by making it fail, to find out whether it causes a wrong answer.
void FailIfAsked(const Pass& pass) {
  const char* named = std::getenv("LIBTORCH_NODE_FAIL_PASS");
  TORCH_CHECK(named == nullptr || std::string_view(named) != pass.name, "LIBTORCH_NODE_FAIL_PASS names it");
}

// Returns false if a new pass failed. The pass may have left the graph half rewritten, so the caller starts again.
bool TryPasses(c10::ArrayRef<Pass> passes, Optimized& optimized, const PassContext& context,
               std::map<std::string, std::string>& failures) {
  for (const Pass& pass : passes) {
    if (!pass.applies(context)) continue;
    PassReport& report = optimized.reports.emplace_back(PassReport{pass.name, 0, std::nullopt});
    if (failures.contains(pass.name)) {
      report.failure = failures[pass.name];
      continue;
    }
    try {
      report.changes = pass.run(*optimized.graph, context);
      // Unused nodes would keep later patterns from matching, and unused constants would stay in memory.
      if (report.changes > 0) RemoveUnusedNodes(*optimized.graph);
      FailIfAsked(pass);
    } catch (...) {
      const Failure failure = CurrentFailure(code::kExecution);
      // The pass has read a damaged weight, which no other attempt could do without.
      if (std::string_view(failure.code) == code::kBadChecksum) throw;
      const std::string reason = failure.what();
      failures[pass.name] = reason.substr(0, reason.find('\n'));
      return false;
    }
  }
  return true;
}

}  // namespace

Optimized Optimize(Graph& graph, const PassContext& context) {
  std::map<std::string, std::string> failures;
  while (true) {
    Optimized optimized{graph.copy(), {}};
    if (!TryPasses(kFoldingPasses, optimized, context, failures)) continue;
    context.originals.RestoreOperands(*optimized.graph);
    if (TryPasses(kPasses, optimized, context, failures)) return optimized;
  }
}

}  // namespace ltn
