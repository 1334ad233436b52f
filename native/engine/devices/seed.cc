// Every kernel that draws random numbers ends in an operator with a `Generator?` parameter, which callers such as
// `randn` and `dropout` reach through the dispatcher. A dispatch key that only seeded calls enable fills it in.
#include "engine/devices/seed.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <algorithm>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <utility>

namespace ltn {
namespace {

constexpr c10::DispatchKey kSeeded = c10::DispatchKey::CustomRNGKeyId;
constexpr c10::DispatchKeySet kAfterSeeded(c10::DispatchKeySet::FULL_AFTER, kSeeded);

// Stored as LibTorch's thread-local "debug info", which is propagated to forks, unlike a thread_local of ours.
class Generators : public c10::DebugInfoBase {
 public:
  explicit Generators(uint64_t seed) : seed_(seed) {}

  at::Generator For(c10::Device device) {
    const std::lock_guard lock(mutex_);
    const auto [found, is_new] = by_device_.try_emplace(device);
    if (is_new) {
      found->second = at::globalContext().defaultGenerator(device).clone();
      found->second.set_current_seed(seed_);
    }
    return found->second;
  }

 private:
  const uint64_t seed_;
  std::mutex mutex_;
  std::unordered_map<c10::Device, at::Generator> by_device_;
};

bool IsGenerator(const c10::Argument& parameter) {
  return *parameter.type() == *c10::OptionalType::create(c10::GeneratorType::get());
}

void SupplyGenerator(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack* stack) {
  const auto& parameters = op.schema().arguments();
  const auto arguments = stack->end() - parameters.size();
  c10::IValue& generator = arguments[std::ranges::find_if(parameters, IsGenerator) - parameters.begin()];
  // An operator with no tensor argument, such as `randperm`, allocates a tensor and then calls one that has.
  const auto tensor = std::find_if(arguments, stack->end(), std::mem_fn(&c10::IValue::isTensor));
  auto* own = static_cast<Generators*>(c10::ThreadLocalDebugInfo::get(c10::DebugInfoKind::PRODUCER_INFO));
  if (generator.isNone() && tensor != stack->end() && own != nullptr) generator = own->For(tensor->toTensor().device());
  op.redispatchBoxed(keys & kAfterSeeded, stack);
}

// A GPU's fused dropout takes no generator, so seeded calls use this version.
std::tuple<at::Tensor, at::Tensor> UnfusedDropout(const at::Tensor& input, double p, std::optional<bool> train) {
  if (!train.value_or(true)) return {input.clone(), at::ones_like(input, at::kBool)};
  const at::Tensor mask = at::empty_like(input, at::kBool).bernoulli_(1 - p);
  return {input.mul(mask).mul_(p == 1 ? 0 : 1 / (1 - p)), mask};
}

void Intercept() {
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  // Another copy of the addon has already registered these kernels, and they serve this copy too.
  if (dispatcher.hasBackendFallbackForDispatchKey(kSeeded)) return;
  // Never destroyed: calls may be running at exit.
  (new torch::Library(torch::Library::IMPL, "_", kSeeded, __FILE__, __LINE__))
      ->fallback(torch::CppFunction::makeFallthrough());
  auto* library = new torch::Library(torch::Library::IMPL, "aten", kSeeded, __FILE__, __LINE__);
  library->impl("native_dropout", UnfusedDropout);
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    const auto op = name.name.starts_with("aten::") ? dispatcher.findSchema(name) : std::nullopt;
    if (!op || std::ranges::none_of(op->schema().arguments(), IsGenerator)) continue;
    library->impl(c10::toString(name).c_str(), torch::CppFunction::makeFromBoxedFunction<SupplyGenerator>());
  }
}

c10::DispatchKey InterceptingKey() {
  static std::once_flag once;
  std::call_once(once, Intercept);
  return kSeeded;
}

}  // namespace

SeededGenerators GeneratorsFor(uint64_t seed) { return std::make_shared<Generators>(seed); }

SeedGuard::SeedGuard(SeededGenerators generators)
    : generators_(c10::DebugInfoKind::PRODUCER_INFO, std::move(generators)), intercepts_(InterceptingKey()) {}

}  // namespace ltn
