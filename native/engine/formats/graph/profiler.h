// Times each operator of a graph, for the `profile` command.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/ir/module_tree.h"

namespace ltn {

class Profiler {
 public:
  // Inserts a mark after each operator of `graph`, which must be a copy. The time between two marks is that operator's.
  Profiler(Graph& graph, const ObjectPtr& root, c10::Device device);

  // `run` runs that graph. Returns a TimedCall of lib/bridge/descriptions.ts. Finding out who computes each operator
  // takes time, so a call that `describes` has no useful times.
  c10::IValue Time(const std::function<void()>& run, bool describes) const;

  struct Site {
    std::string name;
    std::string module;
    std::string place;
  };

 private:
  std::vector<Site> sites_;
  const c10::Device device_;
};

}  // namespace ltn
