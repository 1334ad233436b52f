#include "engine/kernels/registry.h"

#include <torch/csrc/jit/runtime/custom_operator.h>

#include <algorithm>
#include <mutex>
#include <string>

#include "engine/kernels/attention.h"
#include "engine/kernels/cast.h"
#include "engine/kernels/ids.h"
#include "engine/kernels/numbers.h"
#include "engine/threads/stop.h"
#include "engine/watch/recorder.h"

namespace ltn {

namespace {

void RunLayer(torch::jit::Stack& stack) {
  const at::Tensor owner = torch::jit::pop(stack).toTensor();
  const auto residual = torch::jit::pop(stack).toOptional<at::Tensor>();
  stack.back() = OwnedBy(owner)->Run(stack.back().toTensor(), residual);
}

struct OwnKernel {
  std::string_view name;
  std::string_view signature;
  void (*run)(torch::jit::Stack&);
};

constexpr std::string_view kOwnNamespace = "libtorch_node::";
constexpr std::string_view kLayerSignature = "(Tensor input, Tensor? residual, Tensor layer) -> Tensor";

constexpr OwnKernel kOwnKernels[] = {
    {"linear", kLayerSignature, RunLayer},
    {"conv2d", kLayerSignature, RunLayer},
    {"arithmetic", kLayerSignature, RunLayer},
    {"attention",
     "(Tensor query, Tensor transposed_key, Tensor value, Tensor? mask, float factor, bool divides) -> Tensor",
     RunAttention},
    {"watch", "(...) -> ()", Recorder::RunWatch},
    {"enter", "(int recorder, int block) -> ()", Recorder::RunEnter},
    {"check_ids", "(Tensor ids, Tensor table, int axis) -> ()", RunIdCheck},
    {"stop_point", "() -> ()", [](torch::jit::Stack&) { TORCH_CHECK(!StopScope::IsSet(), "The call was stopped."); }},
    {"cast", "(...) -> ...", RunCast},
    {"number", "(int function, Any a, Any b, int kind) -> Any", RunNumber},
    {"wrap", "(Any number) -> Tensor", [](torch::jit::Stack& stack) { stack.back() = WrapNumber(stack.back()); }},
};

}  // namespace

c10::Symbol OwnOperator(std::string_view name) {
  static std::once_flag once;
  std::call_once(once, [] {
    for (const OwnKernel& kernel : kOwnKernels) {
      const std::string schema = c10::str(kOwnNamespace, kernel.name, kernel.signature);
      torch::jit::registerOperator({schema, kernel.run, c10::AliasAnalysisKind::FROM_SCHEMA});
    }
  });
  return c10::Symbol::fromQualString(c10::str(kOwnNamespace, name));
}

bool RunsLayer(const Node* node) {
  const std::string_view name = node->kind().toQualString();
  return name.starts_with(kOwnNamespace) && std::ranges::any_of(kOwnKernels, [&](const OwnKernel& kernel) {
           return kernel.run == RunLayer && kernel.name == name.substr(kOwnNamespace.size());
         });
}

at::Tensor OwnerOf(std::unique_ptr<Layer> layer) {
  const auto destroy = [](void* owned) { delete static_cast<Layer*>(owned); };
  return at::for_blob(nullptr, {0}).context(layer.release(), destroy).target_device(at::kCPU).make_tensor();
}

Layer* OwnedBy(const at::Tensor& owner) { return static_cast<Layer*>(owner.storage().data_ptr().get_context()); }

}  // namespace ltn
