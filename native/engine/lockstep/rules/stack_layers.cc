// Stacking products, convolutions, attention and recurrent layers, both LibTorch's and our own.
#include <algorithm>
#include <string>
#include <vector>

#include "engine/kernels/registry.h"
#include "engine/lockstep/rules/stacking.h"

namespace ltn {
namespace {

at::Tensor FoldInto(const at::Tensor& whole, int64_t axis) { return whole.movedim(0, axis).flatten(axis, axis + 1); }

}  // namespace

// A bias with more than one axis could broadcast against the requests' axis.
bool StackLinear(StackedCall& call) { return !(call.HasTensor(2) && call.RankOf(2) > 1) && StackTrailing(call); }

bool StackProduct(StackedCall& call) {
  const int64_t rank = std::max<int64_t>({call.RankOf(0), call.RankOf(1), 2});
  const at::Tensor left = call.IsStacked(0) ? call.Take(0, rank) : call.values[0].toTensor();
  at::Tensor right = call.values[1].toTensor();
  if (call.IsStacked(1)) {
    // matmul treats a vector on the right as a column.
    if (call.RankOf(1) == 1) call.values[1] = right.unsqueeze(-1);
    right = call.Take(1, rank);
  }
  return call.Finish(at::matmul(left, right));
}

bool StackAddmm(StackedCall& call) {
  if (call.RankOf(0) > 1 && call.values[0].toTensor().size(-2) > 1) return false;
  call.values[1] = call.Take(1).flatten(0, 1);
  return call.Run();
}

// Adds an unused letter for the requests' axis to each stacked operand and to the result.
bool StackEinsum(StackedCall& call) {
  const std::string equation = call.values[0].toStringRef();
  const size_t arrow = equation.find("->");
  char letter = 'A';
  while (letter <= 'Z' && equation.find(letter) != std::string::npos) ++letter;
  if (arrow == std::string::npos || letter > 'Z') return false;
  std::vector<at::Tensor> operands = call.TakeList(1);
  std::string rewritten;
  size_t start = 0;
  for (at::Tensor& operand : operands) {
    // A shared operand has stride 0 on the requests' axis. Drop that axis, so that the operand is read only once.
    const bool is_weight = operand.stride(0) == 0;
    if (is_weight) operand = operand[0];
    if (!is_weight) rewritten += letter;
    const size_t end = std::min(equation.find(',', start), arrow);
    rewritten += equation.substr(start, end - start) + (end == arrow ? "->" : ",");
    start = end + 1;
  }
  return call.Finish(at::einsum(rewritten + letter + equation.substr(arrow + 2), operands));
}

// An input with one axis fewer than the weight has no batch axis.
bool StackConvolution(StackedCall& call) { return StackOnBatchAxis(call, 1, call.RankOf(1)); }

// Below rank 3, axis 0 would be the token axis and not a batch axis.
bool StackAttention(StackedCall& call) {
  const int64_t rank = call.RankOf(0);
  if (rank < 3 || call.RankOf(1) != rank || call.RankOf(2) != rank) return false;
  return StackOnBatchAxis(call, CountOperands(call.node), 0);
}

bool StackEncoderLayer(StackedCall& call) {
  // A mask of type 0 covers pairs of tokens and has no batch axis.
  const size_t mask = *call.node.schema().argumentIndexWithName("mask");
  if (call.HasTensor(mask) && call.Named("mask_type")->toOptional<int64_t>().value_or(0) != 0)
    call.values[mask] = FoldInto(call.Take(mask), 0);
  const size_t inputs = Is(&call.node, {"_native_multi_head_attention"}) ? 3 : 1;
  if (call.RankOf(0) != 3) return false;
  for (size_t index = 0; index < inputs; ++index) call.values[index] = FoldInto(call.Take(index), 0);
  return call.Run();
}

bool StackSteps(StackedCall& call, int64_t rank, int64_t input_axis, int64_t state_axis) {
  const bool has_two_states = call.values[1].isList();
  std::vector<at::Tensor> state = has_two_states ? call.TakeList(1) : std::vector{call.Take(1)};
  const at::Tensor input = call.Take(0);
  const auto fits = [&](const at::Tensor& each) {
    return each.dim() == rank + 1 && each.size(state_axis + 1) == input.size(input_axis + 1);
  };
  if (input.dim() != rank + 1 || !std::ranges::all_of(state, fits)) return false;
  for (at::Tensor& each : state) each = FoldInto(each, state_axis).contiguous();
  call.values[0] = FoldInto(input, input_axis);
  call.values[1] = has_two_states ? c10::IValue(state) : c10::IValue(state[0]);
  if (!call.Run()) return false;
  for (size_t index = 0; index < call.values.size(); ++index) {
    // A recurrent layer's first result is the output sequence, which has the input's axes. The others are states.
    const int64_t axis = index == 0 ? input_axis : state_axis;
    call.values[index] = call.values[index].toTensor().unflatten(axis, {call.count, -1}).movedim(axis, 0);
  }
  return true;
}

bool StackRecurrent(StackedCall& call) {
  if (std::string_view(call.node.kind().toUnqualString()).ends_with("_cell")) return StackSteps(call, 2, 0, 0);
  // The overload for a PackedSequence has no `batch_first` argument, and is not stacked.
  const c10::IValue* is_batch_first = call.Named("batch_first");
  return is_batch_first != nullptr && StackSteps(call, 3, is_batch_first->toBool() ? 0 : 1, 1);
}

bool StackOwnKernel(StackedCall& call) {
  const size_t operands = CountOperands(call.node);
  const Kernel& kernel = *OwnedBy(call.values.back().toTensor());
  const Independence parts = kernel.IndependentParts();
  switch (parts.unit) {
    case Independence::kElements:
      return StackBroadcast(call);
    case Independence::kRows:
      return call.RankOf(0) > 0 && StackBroadcast(call);
    case Independence::kSamples:
      for (size_t index = 1; index < operands; ++index) {
        if (call.HasTensor(index) && call.RankOf(index) > call.RankOf(0)) return false;
      }
      return call.RankOf(0) > 1 && kernel.KeepsSamplesApart(call.values, call.RankOf(0)) &&
             StackOnBatchAxis(call, operands, parts.rank);
    case Independence::kAttention:
      return StackAttention(call);
    case Independence::kSequences:
      return StackSteps(call, parts.rank, parts.input_axis, parts.state_axis);
  }
  return false;
}

// Our cast operator treats a 0-d float64 tensor as a Python number, which a stacked tensor would not be.
bool StackOwnCast(StackedCall& call) {
  for (size_t index = 0; index < call.node.outputs().size(); ++index) {
    if (!call.HasTensor(index)) continue;
    if (call.RankOf(index) == 0) return false;
    call.values[index] = call.Take(index);
  }
  return call.Run();
}

}  // namespace ltn
