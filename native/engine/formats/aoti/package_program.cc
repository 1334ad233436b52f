#include "engine/formats/aoti/package_program.h"

#include <c10/util/ScopeExit.h>
#include <torch/csrc/inductor/aoti_runner/model_container_runner.h>
#include <torch/csrc/jit/frontend/function_schema_parser.h>

#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "engine/base/failure.h"
#include "engine/devices/devices.h"
#include "engine/formats/aoti/embedded_weights.h"
#include "engine/formats/aoti/unpacked_folder.h"
#include "engine/formats/replay/replayer.h"
#include "engine/wire/describe.h"
#include "ops/vision.h"

namespace ltn {
namespace {

// Compiled code ignores an input's strides. `layout` is the storage size and then the strides that the code expects. An
// empty layout means row-major.
at::Tensor InCompiledLayout(const at::Tensor& input, const std::vector<int64_t>& layout) {
  if (layout.empty()) return input.contiguous();
  const at::IntArrayRef strides = at::IntArrayRef(layout).slice(1);
  at::Tensor distinct = input;
  for (int64_t axis = 0; axis < input.dim(); ++axis) {
    if (strides.at(axis) == 0) distinct = distinct.narrow(axis, 0, 1);
  }
  if (distinct.numel() < input.numel() && !at::allclose(distinct, input, 0, 0, /*equal_nan=*/true)) {
    throw Failure(code::kArgument,
                  "The package was compiled from an expanded example, and the rows of an input differ.");
  }
  const at::Tensor storage = at::zeros({layout[0]}, input.options());
  storage.as_strided(distinct.sizes(), strides).copy_(distinct);
  return storage.as_strided(input.sizes(), strides);
}

// Compiled code can use only its own buffers, so any other state is copied into those buffers for each call.
struct PackageState : State {
  void Swap(std::vector<c10::IValue>& values) override {
    auto value = values.begin();
    for (auto& [method, tensors] : buffers) {
      for (at::Tensor& tensor : tensors) std::swap(tensor, (value++)->toTensor());
    }
  }

  // The state's tensors, by method name. The map is empty for the model's own state, which is in the runner's buffers.
  std::map<std::string, std::vector<at::Tensor>> buffers;
};

class CompiledMethod : public Callable {
 public:
  CompiledMethod(const PackagePlan::Method& plan, const UnpackedFolder& folder, const LoadOptions& options)
      : name_(plan.name), host_inputs_(plan.host_inputs) {
    const auto& runners = torch::inductor::getAOTIModelRunnerRegistry();
    const auto create = runners.find(c10::DeviceTypeName(options.device.type(), /*lower_case=*/true));
    if (create == runners.end()) {
      throw Failure(code::kDevice, "This LibTorch cannot run compiled packages on " + options.device.str() + ".");
    }
    if (!options.device.is_cpu()) device_weights_.emplace(options.device, plan.weight_bytes);
    if (options.cuda_graphs && options.device.is_cuda())
      WarnOfNoCapture(name_, "is compiled code, with no graph to judge by");
    runner_ = create->second(folder.PathOf(plan.library), options.concurrency, options.device.str(), folder.path(),
                             /*run_single_threaded=*/false);
    embedded_weights_.emplace(folder.PathOf(plan.library));
    if (!plan.weights.empty()) runner_->update_constant_buffer_from_blob(folder.PathOf(plan.weights));
    constants_ = runner_->extract_constants_map(/*use_inactive=*/false);
    for (const std::string& name : plan.state) state_.push_back(constants_.at(name));
  }

  const c10::FunctionSchema& Schema() const override { return schema_; }

  c10::IValue Run(State& state, std::vector<c10::IValue> arguments) override {
    std::vector<at::Tensor> inputs = arguments[0].toTensorVector();
    for (const int64_t index : host_inputs_) inputs.at(index) = inputs.at(index).cpu();
    const auto layouts = arguments[1].toListRef();
    for (size_t index = 0; index < inputs.size(); ++index) {
      inputs[index] = InCompiledLayout(inputs[index], layouts.at(index).toIntVector());
    }
    arguments.clear();

    auto& copies = static_cast<PackageState&>(state).buffers;
    std::vector<at::Tensor>* other = copies.empty() ? nullptr : &copies.at(name_);
    SwapState(other);
    const auto swap_back = c10::make_scope_exit([&] { SwapState(other); });

    c10::impl::GenericList results(c10::AnyType::get());
    // The runner is given no stream, so it uses the current stream, which is the lane's.
    for (at::Tensor& output : runner_->boxed_run(std::move(inputs))) {
      // A result may be one of the buffers, whose contents are about to be swapped back, so such a call clones it.
      results.push_back(!output.defined() ? c10::IValue() : other != nullptr ? output.clone() : std::move(output));
    }
    return results;
  }

  const std::unordered_map<std::string, at::Tensor>& constants() const { return constants_; }

  std::vector<at::Tensor> CopyBuffers() const {
    return c10::fmap(state_, [](const at::Tensor& buffer) { return buffer.clone(); });
  }

 private:
  void SwapState(std::vector<at::Tensor>* other) const {
    if (other == nullptr) return;
    const std::vector<at::Tensor> incoming = std::exchange(*other, CopyBuffers());
    for (size_t index = 0; index < state_.size(); ++index) state_[index].copy_(incoming[index]);
  }

  const std::string name_;
  const std::vector<int64_t> host_inputs_;
  std::optional<ExternalDeviceMemory> device_weights_;
  const c10::FunctionSchema schema_ = torch::jit::parseSchema("run(Tensor[] inputs, int[][] layouts) -> Any");
  // Declared before the runner, so that the weights are freed only after the runner is destroyed.
  std::optional<EmbeddedWeights> embedded_weights_;
  std::unique_ptr<torch::inductor::AOTIModelContainerRunner> runner_;
  // Views of the runner's memory.
  std::unordered_map<std::string, at::Tensor> constants_;
  std::vector<at::Tensor> state_;
};

class PackageProgram : public Program {
 public:
  PackageProgram(const PackagePlan& package, Source source, const LoadOptions& options)
      : folder_(std::in_place, package.folder) {
    OfferVisionToDispatcher();
    folder_->Fill(std::move(source), package);
    for (const PackagePlan::Method& plan : package.methods) {
      const CompiledMethod& method = methods_.try_emplace(plan.name, plan, *folder_, options).first->second;
      state_uses_[plan.name] = {{plan.state.begin(), plan.state.end()}, !plan.state.empty()};
      stateful_ |= !plan.state.empty();
      for (const auto& [name, weight] : method.constants()) {
        parameters_ += weight.numel();
        weight_bytes_ += weight.numel() * weight.element_size();
      }
    }
    std::vector<StateSlot> slots;
    for (const auto& [name, method] : methods_) {
      const auto& state = std::ranges::find(package.methods, name, &PackagePlan::Method::name)->state;
      for (const std::string& buffer : state) {
        // A step copies the slot's value into the compiled code's buffer, so the value is never changed in place.
        slots.push_back({buffer, false, method.constants().at(buffer).clone()});
      }
      if (stateful_) sequence_state_->buffers[name].resize(state.size());
    }
    slots_ = std::make_shared<const std::vector<StateSlot>>(std::move(slots));
    // GPU kernels are read from disk when they first run. CPU code is already mapped, so its files can be removed at
    // once, and a process that is killed leaves none behind.
    if (options.device.is_cpu()) folder_.reset();
  }

  c10::IValue Describe() override {
    return Record({{"methods", Names()},
                   {"extraFiles", Record()},
                   {"examples", Record()},
                   {"bakedTraining", {}},
                   {"parameters", parameters_},
                   {"submodules", std::vector<std::string>()},
                   {"operators", std::vector<std::string>()}});
  }

  Callable& Open(const std::string& path, MethodForm form) override {
    if (form == MethodForm::kSetter) {
      throw Failure(code::kArgument,
                    "A compiled package's attributes cannot be set: its code may have folded them in.");
    }
    const auto found = methods_.find(path);
    if (found != methods_.end()) return found->second;
    throw Failure(code::kArgument, "There is no method \"" + path + "\". Methods: " + c10::Join(", ", Names()) + ".");
  }

  c10::IValue Attribute(State& state, const std::string& path) override {
    auto slot = slots_->begin();
    for (const auto& [name, tensors] : static_cast<PackageState&>(state).buffers) {
      for (const at::Tensor& tensor : tensors) {
        if ((slot++)->name == path) return tensor;
      }
    }
    for (const auto& [name, method] : methods_) {
      const auto found = method.constants().find(path);
      if (found != method.constants().end()) return found->second;
    }
    throw Failure(code::kArgument,
                  "There is no attribute \"" + path + "\". A compiled package keeps only the tensors that it reads.");
  }

  State& OwnState() override { return own_state_; }

  std::unique_ptr<State> NewState() override {
    auto state = std::make_unique<PackageState>();
    for (const auto& [name, method] : methods_) state->buffers[name] = method.CopyBuffers();
    return state;
  }

  std::shared_ptr<const std::vector<StateSlot>> Slots() const override { return slots_; }
  std::shared_ptr<State> SequenceState() override { return sequence_state_; }
  int64_t WeightBytes() const override { return weight_bytes_; }
  bool WritesItself() const override { return stateful_; }
  const std::map<std::string, StateUse>& StateUses() const override { return state_uses_; }

 private:
  std::vector<std::string> Names() const {
    std::vector<std::string> names;
    for (const auto& [name, method] : methods_) names.push_back(name);
    return names;
  }

  std::optional<UnpackedFolder> folder_;
  std::map<std::string, CompiledMethod> methods_;
  PackageState own_state_;
  const std::shared_ptr<PackageState> sequence_state_ = std::make_shared<PackageState>();
  std::shared_ptr<const std::vector<StateSlot>> slots_;
  int64_t parameters_ = 0;
  int64_t weight_bytes_ = 0;
  bool stateful_ = false;
  std::map<std::string, StateUse> state_uses_;
};

}  // namespace

std::unique_ptr<Program> LoadProgram(const PackagePlan& plan, Source source, const LoadOptions& options) {
  return std::make_unique<PackageProgram>(plan, std::move(source), options);
}

}  // namespace ltn
