#pragma once

#include <string>
#include <vector>

#include "engine/ir/module_tree.h"
#include "engine/program/program.h"

namespace ltn {

// A method of the root module or of a submodule.
struct MethodAddress {
  // The attribute names that lead from the root module to the method's module.
  std::vector<std::string> steps;
  torch::jit::Function* function;
  // Calling a module runs its hooks; calling its `forward` by name does not.
  bool with_hooks;
};

struct LoweredMethod {
  // Without self.
  c10::FunctionSchema schema;
  // Takes the root module and then the arguments. Ordinary calls are inlined, and branches for training are removed.
  GraphPtr graph;
  // The positions of the one-item tuple parameters that take a list of any length in MethodForm::kWidened.
  std::vector<int64_t> widenable;
  bool is_setter = false;
};

// Turns the methods of one module into graphs that answer as Python's executor would.
class Lowering {
 public:
  Lowering(const ModuleTree& tree, bool is_script);

  LoweredMethod Lower(const MethodAddress& address, bool widened) const;

  // A method that assigns its argument to an attribute of the module at the end of these steps.
  LoweredMethod Setter(const std::vector<std::string>& steps, const c10::ClassTypePtr& module,
                       const std::string& name) const;

  // A copy of a lowered graph for state analysis, with the code behind forks and interfaces made visible.
  GraphPtr ForAnalysis(Graph& lowered) const;

  // LibTorch runs the methods of returned objects, and methods behind an interface, from the file's own graphs. This
  // applies the executor's steps and the `dtype` option to those graphs in place.
  void PrepareUninlinedMethods(const LoadOptions& options) const;

 private:
  void DropTrainingBranches(Graph& graph) const;

  const ModuleTree& tree_;
  const bool is_script_;
  bool switches_mode_ = false;
  bool has_interfaces_ = false;
};

}  // namespace ltn
