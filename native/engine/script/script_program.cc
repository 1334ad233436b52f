#include "engine/script/script_program.h"

#include <torch/csrc/jit/passes/constant_propagation.h>
#include <torch/csrc/jit/passes/inliner.h>
#include <torch/csrc/jit/passes/lower_tuples.h>

#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "engine/describe.h"
#include "engine/failure.h"
#include "engine/script/inspection.h"
#include "engine/script/preparation.h"
#include "engine/script/reader.h"
#include "engine/script/script_method.h"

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

bool AnyNode(Graph& graph, const std::function<bool(Node*)>& matches) {
  const std::vector<Node*> nodes = AllNodes(graph);
  return std::any_of(nodes.begin(), nodes.end(), matches);
}

bool AccessesMode(Node* node, c10::Symbol kind) {
  return node->kind() == kind && IsModule(node->input(0)) && node->s(attr::name) == "training";
}

// For analysis only: the result cannot run. Says whether there was a fork.
bool InlineForks(Graph& graph) {
  bool found = false;
  for (Node* node : AllNodes(graph)) {
    if (node->kind() != prim::fork) continue;
    const torch::jit::WithInsertPoint here(node);
    Value* result = torch::jit::insertGraph(graph, *node->g(attr::Subgraph), node->inputs()).at(0);
    node->output()->replaceAllUsesWith(graph.insertUncheckedCast(result, node->output()->type()));
    node->destroy();
    found = true;
  }
  return found;
}

class ScriptProgram : public Program {
 public:
  ScriptProgram(ScriptFile file, const LoadOptions& options)
      : file_(std::move(file)), shared_(file_.module._ivalue(), options) {
    PrepareModule(file_.module, options, file_.examples.has_value());
    weights_ = CountWeights(file_.module);
    for (const GraphPtr& graph : AllGraphs(file_.module)) {
      switches_mode_ |= AnyNode(*graph, [](Node* node) { return AccessesMode(node, prim::SetAttr); });
    }
    AnalyseMethodsOf(*shared_.root->type());
    UpdateWrites();
    if (file_.module.find_method("forward")) Open("forward", false).Compile();
  }

  IValue Describe() override {
    auto extra_files = Record();
    for (auto& [name, contents] : file_.extra_files) extra_files.insert(name, std::move(contents));
    auto examples = Record();
    IValue baked_training;
    const std::vector<std::string> methods = MethodNames(*shared_.root->type());
    for (const std::string& name : methods) {
      Graph& graph = *Inlined(shared_.root->type()->getMethod(name));
      if (baked_training.isNone()) baked_training = FindBakedTraining(graph);
      if (!file_.examples || !file_.examples->isGenericDict()) continue;
      if (const auto stored = file_.examples->toGenericDict(); stored.contains(name)) {
        examples.insert(name, Record({{"args", DescribeExample(stored.at(name))}, {"strings", ListStrings(graph)}}));
      }
    }
    file_.examples.reset();
    return Record({{"methods", methods},
                   {"extraFiles", extra_files},
                   {"examples", examples},
                   {"bakedTraining", baked_training},
                   {"stateful", Stateful()},
                   {"parameters", weights_.parameters},
                   {"operators", ListOperators(file_.module)}});
  }

  ScriptMethod& Open(const std::string& path, bool widened) override {
    std::unique_ptr<ScriptMethod>& opened = methods_[{path, widened}];
    if (opened) return *opened;
    if (widened) return *(opened = Open(path, false).Widen());
    auto [owner, name] = Resolve(path);
    // Calling a submodule means its forward, as in Python.
    if (const auto slot = owner->type()->findAttributeSlot(name);
        slot && owner->type()->getAttribute(*slot)->is_module()) {
      owner = owner->getSlot(*slot).toObject();
      name = "forward";
    }
    Function* method = owner->type()->findMethod(name);
    if (method == nullptr || !method->isGraphFunction()) {
      throw Failure(code::kArgument, "There is no method \"" + path + "\". " + Contents(*owner->type()));
    }
    if (Analyse(*method)) UpdateWrites();
    opened = std::make_unique<ScriptMethod>(shared_, owner, WithoutSelf(method->getSchema()), Inlined(*method));
    return *opened;
  }

  IValue Attribute(const std::string& path) override {
    const auto [owner, name] = Resolve(path);
    if (auto constant = owner->type()->findConstant(name)) return *constant;
    const auto slot = owner->type()->findAttributeSlot(name);
    if (!slot) throw Failure(code::kArgument, "There is no attribute \"" + path + "\". " + Contents(*owner->type()));
    const IValue& value = owner->getSlot(*slot);
    if (!value.isModule()) return value;
    throw Failure(code::kArgument, "\"" + path + "\" is a submodule. " + Contents(*value.toObjectRef().type()));
  }

  int64_t WeightBytes() const override { return weights_.bytes; }
  bool WritesItself() const override { return shared_.writes()->Any(); }
  bool Stateful() const override { return shared_.writes()->state; }

 private:
  // The submodule that all but the last step of a dotted path lead to, and that step.
  std::pair<ObjectPtr, std::string> Resolve(const std::string& path) const {
    ObjectPtr owner = shared_.root;
    size_t start = 0;
    for (size_t dot = path.find('.'); dot != std::string::npos; start = dot + 1, dot = path.find('.', start)) {
      const auto slot = owner->type()->findAttributeSlot(path.substr(start, dot - start));
      if (!slot || !owner->type()->getAttribute(*slot)->is_module()) {
        throw Failure(code::kArgument,
                      "There is no submodule \"" + path.substr(0, dot) + "\". " + Contents(*owner->type()));
      }
      owner = owner->getSlot(*slot).toObject();
    }
    return {owner, path.substr(start)};
  }

  // Leaves no calls, and none of the branches that only training takes.
  GraphPtr Flatten(GraphPtr copy) const {
    torch::jit::Inline(*copy);
    for (Node* node : AllNodes(*copy)) {
      if (switches_mode_ || !AccessesMode(node, prim::GetAttr)) continue;
      const torch::jit::WithInsertPoint here(node);
      node->output()->replaceAllUsesWith(copy->insertConstant(false));
    }
    torch::jit::ConstantPropagationImmutableTypes(copy);
    return copy;
  }

  const GraphPtr& Inlined(Function& method) {
    GraphPtr& graph = inlined_[&method];
    if (!graph) graph = Flatten(torch::jit::toGraphFunction(method).graph()->copy());
    return graph;
  }

  // Says whether the method is new to the analysis.
  bool Analyse(Function& method) {
    if (!method.isGraphFunction() || !analysed_.insert(&method).second) return false;
    GraphPtr graph = Inlined(method)->copy();
    while (InlineForks(*graph)) graph = Flatten(graph);
    torch::jit::LowerSimpleTuples(graph);
    analysed_graphs_.push_back(graph);
    // A call through an interface may reach any submodule.
    if (AnyNode(*graph, [](Node* node) { return node->kind() == prim::CallMethod && IsModule(node->input(0)); })) {
      ForEachModule(shared_.root, [&](const ObjectPtr& each) { AnalyseMethodsOf(*each->type()); });
    }
    return true;
  }

  void AnalyseMethodsOf(const c10::ClassType& type) {
    for (const std::string& name : MethodNames(type)) Analyse(type.getMethod(name));
  }

  void UpdateWrites() { shared_.SetWrites(FindWrites(analysed_graphs_)); }

  ScriptFile file_;
  SharedModule shared_;
  Weights weights_;
  bool switches_mode_ = false;
  std::map<const Function*, GraphPtr> inlined_;
  std::set<const Function*> analysed_;
  std::vector<GraphPtr> analysed_graphs_;
  std::map<std::pair<std::string, bool>, std::unique_ptr<ScriptMethod>> methods_;
};

}  // namespace

std::unique_ptr<Program> LoadScriptProgram(Source source, const LoadOptions& options) {
  return std::make_unique<ScriptProgram>(ReadScriptFile(std::move(source), options.device), options);
}

}  // namespace ltn
