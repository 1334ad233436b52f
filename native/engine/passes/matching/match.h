// Recognising a formula, from its result backwards, and putting a Shortcut in its place.
#pragma once

#include <memory>
#include <vector>

#include "engine/kernels/shortcut.h"
#include "engine/passes/matching/chain.h"

namespace ltn {

class Match {
 public:
  // The node that makes this value, if it is one of these operators with so many inputs. It joins the match.
  Node* Take(Value* value, std::initializer_list<std::string_view> names, size_t inputs);
  void Add(Node* node) { nodes_.push_back(node); }

  // For a product, or a sum without a factor: whether fits(a, b) holds for its operands in either order.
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

  // Whether all its steps could be done at the last.
  bool IsQuiet();

  // Replaces the last step's result, if IsQuiet. The shortcut gets `inputs`, and then whatever else the steps read.
  bool ReplaceBy(const char* name, std::vector<Value*> inputs, std::unique_ptr<Shortcut> shortcut);

 private:
  std::vector<Node*> nodes_;
};

}  // namespace ltn
