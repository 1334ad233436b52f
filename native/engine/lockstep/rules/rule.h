// How one operator can run once for several requests. An operator that has no rule runs for each request apart.
#pragma once

#include <vector>

#include "engine/ir/graphs.h"
#include "engine/kernels/layer.h"

namespace ltn {

// One run of an operator for requests whose arguments have the same layouts.
//
// The operator has already accepted those layouts from a single request, so a rule need not look for mistakes in them.
// A rule leaves one result for each output, which holds the elements of each request in turn, in row-major order. The
// caller gives it the shape and the strides that the single request's result had.
class StackedCall {
 public:
  StackedCall(const Node& node, const torch::jit::Operation& operation, int64_t count)
      : node(node), count(count), operation_(operation) {}

  // With `is_stacked`, the tensor, or each tensor of the list, has the requests on an added axis 0.
  void Add(c10::IValue value, bool is_stacked);

  bool IsStacked(size_t index) const { return is_stacked_[index]; }
  bool HasTensor(size_t index) const { return values[index].isTensor() && values[index].toTensor().defined(); }
  // As one request sees the tensor.
  int64_t RankOf(size_t index) const { return values[index].toTensor().dim() - IsStacked(index); }
  // The argument that the operator's schema gives this name, or null.
  c10::IValue* Named(std::string_view name);

  // Each of these gives an argument with the requests on axis 0, even a shared one, and marks it as dealt with.
  at::Tensor Take(size_t index);
  // Axes of size 1 follow axis 0, until each request's tensor has this rank.
  at::Tensor Take(size_t index, int64_t rank);
  // An item that is None is undefined.
  std::vector<at::Tensor> TakeList(size_t index);

  // Both of these refuse if the rule has left a stacked argument alone. The first runs the operator on `values`.
  bool Run();
  bool Finish(const at::Tensor& result);

  const Node& node;
  const int64_t count;
  // The arguments, and in the end the results.
  torch::jit::Stack values;

 private:
  bool HasTakenAll() const;

  const torch::jit::Operation& operation_;
  c10::SmallVector<bool, 16> is_stacked_;
  c10::SmallVector<bool, 16> is_taken_;
};

// What the requests of a packed call have in common, for a rule to look at.
struct PackedShapes {
  int64_t least_rank;
  int64_t greatest_rank;
  // Every request's tensor has sizes of 1 on all axes but the last.
  bool are_single_rows;
};

// How an operator takes tensors of unlike shapes, laid end to end.
struct Packing {
  enum Unit {
    kNone,
    // An element of the result depends on the same element of each operand.
    kElements,
    // A row of the result depends on the same row of each operand. A row is the last axis.
    kRows,
  };

  Unit unit = kNone;
  // The argument that holds the requests' own tensors.
  size_t input = 0;
  // Other tensors are broadcast against that one, and may be the requests' own too. Otherwise they are weights.
  bool broadcasts = false;
  // Whether the first request's arguments allow it. It may rewrite those that are shared. Null allows all.
  bool (*admits)(const Node& node, const PackedShapes& shapes, torch::jit::Stack& arguments) = nullptr;
};

struct Rule {
  enum Kind {
    kNone,
    // It reads no element, so requests of one layout get one result.
    kMetadata,
    // It gives views of its first argument, which depend on layouts alone.
    kView,
    // It gives such a view where it can, and otherwise a copy, which `stack` makes.
    kViewOrCopy,
    kCompute,
    // It writes its first argument, and returns it.
    kInPlace,
    // It reduces the rows of a table for each bag of ids.
    kBags,
  };

  Kind kind = kNone;
  // Null where only `packing` applies.
  bool (*stack)(StackedCall& call) = nullptr;
  Packing packing = {};
  // It multiplies by weights, so sharing it is worth copying its inputs for.
  bool is_layer = false;
};

// For a node that draws no random numbers.
Rule RuleFor(Node* node);

// The inputs of a node, less the one that owns a kernel of ours.
size_t CountOperands(const Node& node);

}  // namespace ltn
