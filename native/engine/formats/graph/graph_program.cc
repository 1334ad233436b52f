#include "engine/formats/graph/graph_program.h"

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "engine/base/failure.h"
#include "engine/devices/devices.h"
#include "engine/formats/graph/flat_weights.h"
#include "engine/formats/graph/graph_method.h"
#include "engine/formats/graph/inspection.h"
#include "engine/formats/graph/lowering.h"
#include "engine/formats/graph/precision.h"
#include "engine/kernels/base/kernel_choice.h"
#include "engine/passes/passes.h"
#include "engine/state/state_analysis.h"
#include "engine/wire/describe.h"

namespace ltn {
namespace {

using c10::IValue;
using torch::jit::Function;

std::vector<std::string> MethodNames(const c10::ClassType& type) {
  std::vector<std::string> names;
  for (const Function* method : type.methods()) {
    if (method->name() != "__getstate__" && method->name() != "__setstate__") names.push_back(method->name());
  }
  return names;
}

std::string Contents(const c10::ClassType& type) {
  std::vector<std::string> attributes;
  std::vector<std::string> submodules;
  for (const auto& attribute : type.getAttributes()) {
    if (attribute.getName() == "_is_full_backward_hook") continue;
    (attribute.getType()->is_module() ? submodules : attributes).push_back(attribute.getName());
  }
  const auto list = [](const std::vector<std::string>& names) {
    return names.empty() ? "none" : c10::Join(", ", names);
  };
  return "Methods: " + list(MethodNames(type)) + ". Submodules: " + list(submodules) +
         ". Attributes: " + list(attributes) + ".";
}

// Sets evaluation mode and the device, which must happen before any graph is inlined. Parameters keep `requires_grad`,
// because `linear` chooses its kernel by that flag, and clearing the flag would change the last bits of an answer.
ModuleFile Prepared(ModuleFile file, const LoadOptions& options) {
  ForEachModule(file.module._ivalue(), [](const ObjectPtr& each) {
    if (const auto slot = each->type()->findAttributeSlot("training")) each->setSlot(*slot, false);
  });
  const bool is_traced = file.examples.has_value();
  for (const GraphPtr& graph : AllGraphs(file.module)) RetargetDevices(*graph, options.device, is_traced);
  return file;
}

class GraphProgram : public Program {
 public:
  GraphProgram(ModuleFile file, const LoadOptions& options)
      : file_(Prepared(std::move(file), options)),
        shared_(file_.module, options, file_.is_script),
        lowering_(shared_.tree, file_.is_script) {
    // Analyse every method of the root module at load, because any method may write what the others read.
    for (const std::string& name : MethodNames(*root()->type())) {
      try {
        Lower(name);
      } catch (const Failure&) {
        // A method that cannot be lowered can never run. Opening it reports the reason.
        if (name == "forward") throw;
      }
    }
    if (options.dtype) CastWeights(shared_.tree, file_.module, analysed_, *options.dtype);
    if (options.device.is_cuda()) FlattenRecurrentWeights(analysed_, root());
    lowering_.PrepareUninlinedMethods(options);
    weights_ = CountWeights(file_.module);
    shared_.originals.emplace(root());
    UpdateState();
    // Each program of an archive has its own weights, which are packed as they are read. With `quantize`, the weights
    // that a method sees must not depend on which other methods have been called.
    const bool compiles_all = !file_.is_script || options.quantize;
    if (file_.module.find_method("forward")) Open("forward", MethodForm::kPlain).Compile();
    for (const auto& [name, method] : lowered_) {
      if (compiles_all) Open(name, MethodForm::kPlain).Compile();
    }
    shared_.originals->FinishLoading();
  }

  IValue Describe() override {
    auto extra_files = Record();
    for (auto& [name, contents] : file_.extra_files) extra_files.insert(name, std::move(contents));
    auto examples = Record();
    IValue baked_training;
    const std::vector<std::string> methods = MethodNames(*root()->type());
    for (const auto& [name, method] : lowered_) {
      Graph& graph = *method.graph;
      if (baked_training.isNone()) baked_training = FindBakedTraining(graph);
      if (!file_.examples || !file_.examples->isGenericDict()) continue;
      if (const auto stored = file_.examples->toGenericDict(); stored.contains(name)) {
        examples.insert(name, Record({{"args", DescribeExample(stored.at(name))}, {"strings", ListStrings(graph)}}));
      }
    }
    file_.examples.reset();
    std::vector<std::string> submodules;
    for (const auto& child : file_.module.named_children()) {
      for (const auto& inner : child.value.named_children()) submodules.push_back(child.name + "." + inner.name);
    }
    return Record({{"methods", methods},
                   {"extraFiles", extra_files},
                   {"examples", examples},
                   {"calls", file_.calls},
                   {"bakedTraining", baked_training},
                   {"parameters", weights_.parameters},
                   {"submodules", submodules},
                   {"operators", ListOperators(file_.module)}});
  }

  GraphMethod& Open(const std::string& path, MethodForm form) override {
    std::unique_ptr<GraphMethod>& opened = methods_[{path, form}];
    if (opened) return *opened;
    // lib/model/core/state.ts looks up a setter's writes under this name.
    const std::string setter_name = "setAttribute(" + path + ")";
    const LoweredMethod method = form == MethodForm::kPlain     ? Lower(path)
                                 : form == MethodForm::kWidened ? Analyse(path, lowering_.Lower(AddressOf(path), true))
                                                                : Analyse(setter_name, SetterOf(path));
    UpdateState();
    return *(opened = std::make_unique<GraphMethod>(shared_, method, writes_argument_.at(method.graph.get())));
  }

  IValue Attribute(State& state, const std::string& path) override {
    const auto [owner, steps, name] = Resolve(path, static_cast<GraphState&>(state).contents.root);
    if (auto constant = owner->type()->findConstant(name)) return *constant;
    const auto slot = owner->type()->findAttributeSlot(name);
    if (!slot) throw Failure(code::kArgument, "There is no attribute \"" + path + "\". " + Contents(*owner->type()));
    const IValue& value = owner->getSlot(*slot);
    if (!value.isModule()) {
      shared_.originals->Keep(value);
      return value;
    }
    throw Failure(code::kArgument, "\"" + path + "\" is a submodule. " + Contents(*value.toObjectRef().type()));
  }

  State& OwnState() override { return own_state_; }
  std::unique_ptr<State> NewState() override {
    return std::make_unique<GraphState>(CopyState(root(), *shared_.writes()));
  }
  std::shared_ptr<const std::vector<StateSlot>> Slots() const override { return file_state_.Slots(); }
  std::shared_ptr<State> SequenceState() override { return file_state_.SequenceState(); }
  int64_t WeightBytes() const override { return weights_.bytes; }
  bool WritesItself() const override { return shared_.writes()->Any(); }
  const std::map<std::string, StateUse>& StateUses() const override { return state_uses_; }

 private:
  struct Resolved {
    ObjectPtr owner;
    std::vector<std::string> steps;
    std::string name;
  };

  const ObjectPtr& root() const { return shared_.tree.root(); }

  // Splits a dotted path into its last name and the submodule that owns that name.
  static Resolved Resolve(const std::string& path, const ObjectPtr& root) {
    Resolved found{root, {}, {}};
    size_t start = 0;
    for (size_t dot = path.find('.'); dot != std::string::npos; start = dot + 1, dot = path.find('.', start)) {
      if (!Descend(found, path.substr(start, dot - start))) {
        throw Failure(code::kArgument,
                      "There is no submodule \"" + path.substr(0, dot) + "\". " + Contents(*found.owner->type()));
      }
    }
    found.name = path.substr(start);
    return found;
  }

  static bool Descend(Resolved& place, const std::string& step) {
    const auto slot = place.owner->type()->findAttributeSlot(step);
    if (!slot || !place.owner->type()->getAttribute(*slot)->is_module()) return false;
    place.owner = place.owner->getSlot(*slot).toObject();
    place.steps.push_back(step);
    return true;
  }

  MethodAddress AddressOf(const std::string& path) const {
    Resolved place = Resolve(path, root());
    // As in Python, a path that names a submodule calls that module, hooks included. So does the root's `forward`.
    const bool calls_module =
        (!place.owner->type()->findMethod(place.name) && Descend(place, place.name)) || path == "forward";
    Function* method = place.owner->type()->findMethod(calls_module ? "forward" : place.name);
    if (method == nullptr || !method->isGraphFunction()) {
      throw Failure(code::kArgument, "There is no method \"" + path + "\". " + Contents(*place.owner->type()));
    }
    return {std::move(place.steps), method, calls_module};
  }

  LoweredMethod SetterOf(const std::string& path) const {
    const auto [owner, steps, name] = Resolve(path, root());
    if (owner->type()->findConstant(name)) {
      throw Failure(code::kArgument, "\"" + path + "\" is a constant, which was compiled into the model's code.");
    }
    const c10::TypePtr type = owner->type()->findAttribute(name);
    if (!type || type->is_module()) {
      throw Failure(code::kArgument, "There is no attribute \"" + path + "\" to set. " + Contents(*owner->type()));
    }
    return lowering_.Setter(steps, owner->type(), name);
  }

  const LoweredMethod& Lower(const std::string& path) {
    if (const auto known = lowered_.find(path); known != lowered_.end()) return known->second;
    return lowered_.emplace(path, Analyse(path, lowering_.Lower(AddressOf(path), false))).first->second;
  }

  // Adds a method to those that UpdateState looks at.
  LoweredMethod Analyse(const std::string& path, LoweredMethod method) {
    analysed_.push_back(lowering_.ForAnalysis(*method.graph));
    analysed_methods_.emplace_back(path, method);
    is_state_current_ = false;
    return method;
  }

  void UpdateState() {
    if (is_state_current_) return;
    StateAnalysis analysis = AnalyseState(shared_.tree, analysed_);
    Locations of_sequences;
    for (size_t index = 0; index < analysed_.size(); ++index) {
      const auto& [path, lowered] = analysed_methods_[index];
      const MethodState& method = analysis.methods[index];
      StateUse& use = state_uses_[path];
      use.reads |= method.reads;
      for (const Location& location : method.writes) use.writes.insert(shared_.tree.NameOf(location));
      // A sequence cannot call a setter, so what only setters write is not part of a sequence's state.
      if (!lowered.is_setter) of_sequences.insert(method.writes.begin(), method.writes.end());
      writes_argument_[lowered.graph.get()] = method.writes_argument;
    }
    // Restore any newly written weight that was freed after packing, because sequences start from a copy of it.
    for (const Locations* written : {&analysis.writes.assigned, &analysis.writes.changed_in_place}) {
      for (const Location& each : *written) {
        if (each.module != nullptr && !shared_.writes()->Includes(each))
          shared_.originals->Keep(each.module->getAttr(each.attribute));
      }
    }
    file_state_.Update(analysis.writes, of_sequences);
    // Update made its copies on this stream, and a call may read them from another stream.
    if (analysis.writes.Any()) FinishCurrentStream(shared_.options.device);
    shared_.SetWrites(std::move(analysis.writes));
    is_state_current_ = true;
  }

  ModuleFile file_;
  SharedModule shared_;
  const Lowering lowering_;
  GraphState own_state_{{root(), {}, {}}};
  FileState file_state_{shared_.tree};
  Weights weights_;
  std::map<std::string, LoweredMethod> lowered_;
  std::vector<GraphPtr> analysed_;
  // The path and the lowered method for each graph in `analysed_`.
  std::vector<std::pair<std::string, LoweredMethod>> analysed_methods_;
  std::map<const Graph*, std::vector<bool>> writes_argument_;
  std::map<std::string, StateUse> state_uses_;
  bool is_state_current_ = false;
  std::map<std::pair<std::string, MethodForm>, std::unique_ptr<GraphMethod>> methods_;
};

}  // namespace

std::unique_ptr<Program> MakeGraphProgram(ModuleFile file, const LoadOptions& options) {
  return std::make_unique<GraphProgram>(std::move(file), options);
}

bool TakesAbsentWeights(const LoadOptions& options) {
  return options.device.is_cpu() && options.optimize && !options.grad && !options.dtype && ChosenKernels() != nullptr;
}

}  // namespace ltn
