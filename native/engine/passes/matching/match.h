// Matches a formula backwards from its result, and replaces it by a FusedKernel.
#pragma once

#include <memory>
#include <vector>

#include "engine/kernels/base/fused_kernel.h"
#include "engine/passes/matching/chain.h"

namespace ltn {

class Match {
 public:
  // If one of these operators, with this many inputs, produces the value, adds that node to the match and returns it.
  Node* Take(Value* value, std::initializer_list<std::string_view> names, size_t inputs);
  void Add(Node* node) { nodes_.push_back(node); }

  // Matches a `mul`, or an `add` with alpha 1, if fits(a, b) holds for its operands in either order.
  template <class Fits>
  bool TakeEitherWay(Value* value, std::string_view name, const Fits& fits) {
    const size_t before = nodes_.size();
    Node* node = Take(value, {name}, name == "add" ? 3 : 2);
    for (size_t first = 0; node != nullptr && first < 2 && (name != "add" || ConstantNumber(node->input(2)) == 1);
         ++first) {
      if (fits(node->input(first), node->input(1 - first))) return true;
      nodes_.resize(before + 1);
    }
    nodes_.resize(before);
    return false;
  }

  // Whether all the matched nodes can run at the position of the last one.
  bool CanFuse();

  // Replaces the last node's result, if CanFuse. The kernel gets `inputs`, then any other values that the nodes read.
  bool ReplaceBy(const char* name, std::vector<Value*> inputs, std::unique_ptr<FusedKernel> kernel);

 private:
  std::vector<Node*> nodes_;
};

}  // namespace ltn
