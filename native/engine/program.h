// What a model file becomes, whatever its format.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/torch.h"

namespace ltn {

// The form of PackagePlan in lib/runtime/addon.ts.
struct PackagePlan {
  struct Method {
    std::string name;
    std::string library;
    std::string weights;
    std::vector<std::string> state;
  };
  std::string folder;
  std::vector<std::string> records;
  std::vector<Method> methods;
};

struct LoadOptions {
  std::string format;
  c10::Device device = c10::kCPU;
  std::optional<at::ScalarType> dtype;
  bool optimize = true;
  bool grad = false;
  int concurrency = 1;
  PackagePlan package;
};

// A file's path, or else its contents.
struct Source {
  std::string path;
  std::string bytes;
};

class Callable {
 public:
  virtual ~Callable() = default;
  virtual const c10::FunctionSchema& Schema() const = 0;
  // May be called by several threads at once, unless the program writes to itself. A rehearsal leaves no trace.
  virtual c10::IValue Run(std::vector<c10::IValue> arguments, bool rehearsal) = 0;
  // The positions of the parameters that take a list in the widened form of this method.
  virtual std::vector<int64_t> Widenable() { return {}; }
  // The keys and lengths that the result is known to have, nested as the result is.
  virtual c10::IValue Outline() { return {}; }
  // The graph that runs, as text.
  virtual std::string Listing() { return {}; }
};

class Program {
 public:
  virtual ~Program() = default;
  // The form of ModelDescription in lib/model/native-model.ts.
  virtual c10::IValue Describe() = 0;
  // Called by the JavaScript thread, while other methods may be running. The program owns what it returns.
  virtual Callable& Open(const std::string& path, bool widened) = 0;
  virtual c10::IValue Attribute(const std::string& path) = 0;
  virtual int64_t WeightBytes() const = 0;
  // Both can turn true when a method is opened.
  virtual bool WritesItself() const { return false; }
  virtual bool Stateful() const { return false; }
};

}  // namespace ltn
