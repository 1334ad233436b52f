#pragma once

#include <string>
#include <vector>

#include "engine/ir/module_tree.h"
#include "engine/program/program.h"

namespace ltn {

// A method of the root module or of a submodule.
struct MethodAddress {
  // The attributes that lead from the root to its module.
  std::vector<std::string> steps;
  torch::jit::Function* function;
  // Calling a module runs its hooks; calling its `forward` by name does not.
  bool with_hooks;
};

struct LoweredMethod {
  // Without self.
  c10::FunctionSchema schema;
  // It takes the root module and then the arguments, and has no ordinary calls and no branch that only training takes.
  GraphPtr graph;
  // The positions of the parameters that take a list in its widened form.
  std::vector<int64_t> widenable;
};

// Turns the methods of one module into graphs that answer as Python's executor would.
class Lowering {
 public:
  Lowering(const ModuleTree& tree, bool is_script);

  LoweredMethod Lower(const MethodAddress& address, bool widened) const;

  // A method that assigns its argument to an attribute of the module at the end of these steps.
  LoweredMethod Setter(const std::vector<std::string>& steps, const c10::ClassTypePtr& module,
                       const std::string& name) const;

  // A copy of a lowered graph that shows all the code that it can run.
  GraphPtr ForAnalysis(Graph& lowered) const;

  // Methods of returned objects, and those behind an interface, are run by LibTorch from the file's own graphs. This
  // does to those graphs, in place, what Lower and the `dtype` option do to a copy.
  void PrepareUninlinedMethods(const LoadOptions& options) const;

 private:
  void DropTrainingBranches(Graph& graph) const;

  const ModuleTree& tree_;
  const bool is_script_;
  bool switches_mode_ = false;
  bool has_interfaces_ = false;
};

}  // namespace ltn
