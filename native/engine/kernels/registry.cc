#include "engine/kernels/registry.h"

#include <torch/csrc/jit/runtime/custom_operator.h>

#include <algorithm>
#include <mutex>
#include <string>

#include "engine/kernels/cast.h"
#include "engine/kernels/ids.h"
#include "engine/kernels/index_copy.h"
#include "engine/kernels/numbers.h"
#include "engine/threads/stop.h"

namespace ltn {

namespace {

void RunKernel(torch::jit::Stack& stack) {
  const int64_t inputs = torch::jit::pop(stack).toInt() - 1;
  const at::Tensor owner = torch::jit::pop(stack).toTensor();
  OwnedBy(owner)->Run(stack, inputs);
}

struct OwnKernel {
  std::string_view name;
  std::string_view signature;
  void (*run)(torch::jit::Stack&);
};

constexpr std::string_view kOwnNamespace = "libtorch_node::";
constexpr std::string_view kAnySignature = "(...) -> ...";

constexpr OwnKernel kOwnKernels[] = {
    {"linear", kAnySignature, RunKernel},
    {"linears", kAnySignature, RunKernel},
    {"embedding", kAnySignature, RunKernel},
    {"convolution", kAnySignature, RunKernel},
    {"joined_convolutions", kAnySignature, RunKernel},
    {"convolutions_in_bands", kAnySignature, RunKernel},
    {"mark", kAnySignature, RunKernel},
    {"own_version", kAnySignature, RunKernel},
    {"recurrent", kAnySignature, RunKernel},
    {"attention", kAnySignature, RunKernel},
    {"normalization", kAnySignature, RunKernel},
    {"rotation", kAnySignature, RunKernel},
    {"elementwise", kAnySignature, RunKernel},
    {"full_range", kAnySignature, RunKernel},
    {"index_copy_", "(Tensor(a!) self, int dim, Tensor index, Tensor source) -> Tensor(a!)", RunIndexCopy},
    {"check_ids", "(Tensor ids, Tensor table, int axis) -> ()", RunIdCheck},
    {"stop_point", "() -> ()", [](torch::jit::Stack&) { TORCH_CHECK(!StopScope::IsSet(), "The call was stopped."); }},
    {"cast", kAnySignature, RunCast},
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

Kernel* KernelOf(const Node* node) {
  const std::string_view name = node->kind().toQualString();
  const bool runs_one = name.starts_with(kOwnNamespace) && std::ranges::any_of(kOwnKernels, [&](const OwnKernel& each) {
                          return each.run == RunKernel && each.name == name.substr(kOwnNamespace.size());
                        });
  return runs_one ? OwnedBy(*ConstantTensor(node->inputs().back())) : nullptr;
}

at::Tensor OwnerOf(std::unique_ptr<Kernel> kernel) {
  const auto destroy = [](void* owned) { delete static_cast<Kernel*>(owned); };
  return at::for_blob(nullptr, {0}).context(kernel.release(), destroy).target_device(at::kCPU).make_tensor();
}

Kernel* OwnedBy(const at::Tensor& owner) { return static_cast<Kernel*>(owner.storage().data_ptr().get_context()); }

}  // namespace ltn
