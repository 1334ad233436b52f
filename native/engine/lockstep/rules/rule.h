// A rule says how an operator can run once for several requests. An operator without a rule runs once per request.
#pragma once

#include <vector>

#include "engine/ir/graphs.h"
#include "engine/kernels/base/kernel.h"

namespace ltn {

// One run of an operator for requests whose arguments have the same layouts.
//
// The operator has already accepted those layouts from a single request, so a rule need not validate them. A rule
// leaves one tensor for each output, holding each request's elements in turn, in row-major order. The caller then gives
// each request's part the shape and strides of the single request's result.
class StackedCall {
 public:
  StackedCall(const Node& node, const torch::jit::Operation& operation, int64_t count)
      : node(node), count(count), operation_(operation) {}

  // Appends an argument. With `is_stacked`, the tensor, or each tensor of a list, has the requests on an added axis 0.
  void Add(c10::IValue value, bool is_stacked);

  bool IsStacked(size_t index) const { return is_stacked_[index]; }
  bool HasTensor(size_t index) const { return values[index].isTensor() && values[index].toTensor().defined(); }
  // The rank of one request's tensor, without the added axis.
  int64_t RankOf(size_t index) const { return values[index].toTensor().dim() - IsStacked(index); }
  // The argument with this name in the operator's schema, or null.
  c10::IValue* Named(std::string_view name);

  // The Take methods return an argument with the requests on axis 0, expanding a shared one, and mark it as handled.
  at::Tensor Take(size_t index);
  // Also inserts axes of size 1 after axis 0, until each request's tensor has this rank.
  at::Tensor Take(size_t index, int64_t rank);
  // An item that is None becomes an undefined tensor.
  std::vector<at::Tensor> TakeList(size_t index);

  // Run calls the operator on `values`, and Finish sets a result that the rule computed. Both return false if the rule
  // has not taken every stacked argument.
  bool Run();
  bool Finish(const at::Tensor& result);

  const Node& node;
  const int64_t count;
  // The arguments, which Run or Finish replaces by the results.
  torch::jit::Stack values;

 private:
  bool HasTakenAll() const;

  const torch::jit::Operation& operation_;
  c10::SmallVector<bool, 16> is_stacked_;
  c10::SmallVector<bool, 16> is_taken_;
};

// A summary of the requests' shapes, from which a rule decides whether it can pack them.
struct PackedShapes {
  int64_t least_rank;
  int64_t greatest_rank;
  // In every request's tensor, all axes but the last have size 1.
  bool are_single_rows;
};

// How an operator can run on a pack: tensors of different shapes, concatenated without padding.
struct Packing {
  enum Unit {
    kNone,
    // An element of the result depends on the same element of each operand.
    kElements,
    // A row of the result depends on the same row of each operand. A row is the last axis.
    kRows,
  };

  Unit unit = kNone;
  // The index of the argument that is packed.
  size_t input = 0;
  // The other tensors broadcast against `input`, and may be packed too. If false, they must be shared weights.
  bool broadcasts = false;
  // Whether the call can be packed, given the first request's arguments. May rewrite shared arguments. Null accepts
  // every call.
  bool (*accepts)(const Node& node, const PackedShapes& shapes, torch::jit::Stack& arguments) = nullptr;
};

struct Rule {
  enum Kind {
    kNone,
    // The operator reads no elements, so requests with the same layout get the same result.
    kMetadata,
    // The operator returns views of its first argument, which depend only on layouts.
    kView,
    // The operator returns a view where it can, and otherwise a copy, which `stack` makes.
    kViewOrCopy,
    kCompute,
    // The operator writes its first argument and returns it.
    kInPlace,
    // The operator is `embedding_bag`, which reduces a table's rows for each bag of ids.
    kBags,
  };

  Kind kind = kNone;
  // Null where only `packing` applies.
  bool (*stack)(StackedCall& call) = nullptr;
  Packing packing = {};
  // The operator multiplies by weights, so one shared run saves more than copying the inputs costs.
  bool is_layer = false;
};

// The node must not draw random numbers.
Rule RuleFor(Node* node);

// The number of a node's inputs, not counting the last input of our own operators, which holds the Kernel.
size_t CountOperands(const Node& node);

}  // namespace ltn
