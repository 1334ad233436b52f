// Stacking the operators that have no weights.
#include <algorithm>
#include <span>
#include <vector>

#include "engine/lockstep/rules/stacking.h"

namespace ltn {
namespace {

// Whether type promotion gives the same dtype for the stack as for one request. A 0-d tensor has a lower priority in
// promotion, which it loses when stacked. The loss is harmless if all tensors, other than booleans and Python numbers,
// have one dtype.
bool PromotesAsAlone(StackedCall& call, size_t operands) {
  bool has_stacked_scalar = false, are_alike = true;
  std::optional<at::ScalarType> dtype;
  for (size_t index = 0; index < operands; ++index) {
    if (!call.HasTensor(index)) continue;
    const at::Tensor& tensor = call.values[index].toTensor();
    has_stacked_scalar |= call.IsStacked(index) && call.RankOf(index) == 0;
    if (tensor.scalar_type() == at::kBool || tensor.unsafeGetTensorImpl()->is_wrapped_number()) continue;
    are_alike &= std::exchange(dtype, tensor.scalar_type()).value_or(tensor.scalar_type()) == tensor.scalar_type();
  }
  return are_alike || !has_stacked_scalar;
}

// Maps an axis of a request's tensor to the stack. A negative axis counts from the end, so it stays the same.
int64_t ShiftAxis(int64_t axis) { return axis < 0 ? axis : axis + 1; }

c10::IValue* AxesOf(StackedCall& call) { return call.Named("dim") ? call.Named("dim") : call.Named("dims"); }

bool NamesNoAxis(const c10::IValue* axes) {
  return axes == nullptr || axes->isNone() || (axes->isList() && axes->toListRef().empty());
}

// Handles the overloads that reduce a whole tensor and have no `dim` argument.
at::Tensor ReduceEachRequest(StackedCall& call) {
  const at::Tensor rows = call.Take(0).reshape({call.count, -1});
  const auto dtype = call.Named("dtype") ? call.Named("dtype")->toOptional<at::ScalarType>() : std::nullopt;
  if (Is(&call.node, {"sum"})) return rows.sum(1, false, dtype);
  if (Is(&call.node, {"mean"})) return rows.mean(1, false, dtype);
  if (Is(&call.node, {"max"})) return rows.amax(1);
  if (Is(&call.node, {"min"})) return rows.amin(1);
  if (Is(&call.node, {"any"})) return rows.any(1);
  return Is(&call.node, {"all"}) ? rows.all(1) : at::Tensor();
}

bool IsIntegerIndex(const at::Tensor& index) {
  return index.scalar_type() == at::kLong || index.scalar_type() == at::kInt;
}

}  // namespace

bool StackBroadcast(StackedCall& call) {
  const size_t operands = CountOperands(call.node);
  if (!PromotesAsAlone(call, operands)) return false;
  int64_t rank = 0;
  for (size_t index = 0; index < operands; ++index) {
    if (call.HasTensor(index)) rank = std::max(rank, call.RankOf(index));
  }
  for (size_t index = 0; index < operands; ++index) {
    if (call.IsStacked(index) && call.HasTensor(index)) call.values[index] = call.Take(index, rank);
  }
  return call.Run();
}

bool StackTrailing(StackedCall& call) {
  if (call.RankOf(0) == 0) return false;
  call.values[0] = call.Take(0);
  return call.Run();
}

// The table must be shared. With a stacked table, an out-of-range index could read the next request's table.
bool StackLookup(StackedCall& call) {
  call.values[1] = call.Take(1);
  return call.Run();
}

bool StackAlongAxes(StackedCall& call) {
  c10::IValue* axes = AxesOf(call);
  if (NamesNoAxis(axes) || !(axes->isInt() || axes->isIntList())) return false;
  *axes =
      axes->isInt() ? c10::IValue(ShiftAxis(axes->toInt())) : c10::IValue(c10::fmap(axes->toIntVector(), ShiftAxis));
  // A 0-d tensor accepts the axis -1, which in the stack would be the requests' axis.
  const int64_t least_rank = Is(&call.node, {"stack"}) ? 0 : 1;
  for (size_t index = 0; index < call.values.size(); ++index) {
    if (call.values[index].isTensorList()) {
      const std::vector<at::Tensor> items = call.TakeList(index);
      if (std::ranges::any_of(items, [&](const at::Tensor& item) { return item.dim() <= least_rank; })) return false;
      call.values[index] = items;
    } else if (call.HasTensor(index)) {
      if (call.RankOf(index) < least_rank) return false;
      call.values[index] = call.Take(index);
    }
  }
  return call.Run();
}

bool StackReduction(StackedCall& call) {
  c10::IValue* axes = AxesOf(call);
  if (axes == nullptr) {
    const at::Tensor result = ReduceEachRequest(call);
    return result.defined() && call.Finish(result);
  }
  // For `any` and `all`, an empty list of axes reduces nothing. For other reductions it means all axes.
  if (!NamesNoAxis(axes) || Is(&call.node, {"any", "all"})) return StackAlongAxes(call);
  call.values[0] = call.Take(0).reshape({call.count, -1});
  *axes = Is(&call.node, {"argmax", "argmin"}) ? c10::IValue(1) : c10::IValue(std::vector<int64_t>{1});
  return call.Run();
}

bool StackOnBatchAxis(StackedCall& call, size_t operands, int64_t least_rank) {
  // A shared 0-d tensor is a scalar parameter, such as a scale, and is passed unchanged.
  const auto is_folded = [&](size_t index) {
    return call.HasTensor(index) && (call.IsStacked(index) || call.RankOf(index) > 0);
  };
  int64_t rank = least_rank, batch = 1;
  for (size_t index = 0; index < operands; ++index) {
    if (!is_folded(index)) continue;
    if (call.RankOf(index) == 0) return false;
    rank = std::max(rank, call.RankOf(index));
  }
  for (size_t index = 0; index < operands; ++index) {
    if (is_folded(index) && call.RankOf(index) == rank)
      batch = std::max(batch, call.values[index].toTensor().size(-rank));
  }
  for (size_t index = 0; index < operands; ++index) {
    if (!is_folded(index)) continue;
    const at::Tensor whole = call.Take(index, rank);
    at::DimVector sizes(whole.sizes());
    sizes[1] = batch;
    call.values[index] = whole.expand(sizes).flatten(0, 1);
  }
  return call.Run();
}

bool StackSamples(StackedCall& call) {
  // In training, batch norm takes its statistics from all the samples.
  if (const c10::IValue* training = call.Named("training"); training != nullptr && training->toBool()) return false;
  return call.RankOf(0) > 1 && StackOnBatchAxis(call, Is(&call.node, {"grid_sampler"}) ? 2 : 1, 0);
}

// ResultLayout::Apply does the conversion and the copy.
bool StackCopy(StackedCall& call) {
  if (call.Named("other") != nullptr) call.Take(1);
  return call.Finish(call.Take(0));
}

// The modes other than "constant" accept only one or two axes before the padded ones, so the requests join the batch
// axis.
bool StackPad(StackedCall& call) {
  return call.Named("mode")->toStringView() == "constant" ? StackTrailing(call) : StackSamples(call);
}

bool StackRepeat(StackedCall& call) {
  std::vector<int64_t> repeats = call.values[1].toIntVector();
  const at::Tensor whole = call.Take(0, std::ssize(repeats));
  repeats.insert(repeats.begin(), 1);
  return call.Finish(whole.repeat(repeats));
}

// Every index is checked against its own axis, so none can reach another request's elements.
bool StackIndex(StackedCall& call) {
  const bool has_own_indices = call.IsStacked(1);
  std::vector<at::Tensor> indices = call.TakeList(1);
  const auto is_given = [](const at::Tensor& index) { return index.defined(); };
  const auto first = std::ranges::find_if(indices, is_given);
  const auto end = std::find_if_not(first, indices.end(), is_given);
  // A boolean mask selects a varying number of elements, and non-adjacent indices move their axes to the front.
  if (first == end || !std::all_of(first, end, IsIntegerIndex) || std::any_of(end, indices.end(), is_given))
    return false;
  c10::List<std::optional<at::Tensor>> list;
  if (!has_own_indices) {
    list.push_back(std::nullopt);
    for (const at::Tensor& index : indices) list.push_back(index.defined() ? std::optional(index[0]) : std::nullopt);
    return call.Finish(call.Take(0).index(list));
  }
  const int64_t rank =
      std::ranges::max(std::span(first, end), {}, [](const at::Tensor& each) { return each.dim(); }).dim();
  // Move the requests' axis next to the indexed axes, and index it with 0..count-1 so that each request reads only its
  // own elements.
  const int64_t skipped = first - indices.begin();
  for (int64_t axis = 0; axis < skipped; ++axis) list.push_back(std::nullopt);
  at::DimVector sizes(rank, 1);
  sizes[0] = call.count;
  list.push_back(at::arange(call.count, first->options().dtype(at::kLong)).view(sizes));
  for (at::Tensor& index : std::span(first, end)) {
    while (index.dim() < rank) index = index.unsqueeze(1);
    list.push_back(index);
  }
  return call.Finish(call.Take(0).movedim(0, skipped).index(list).movedim(skipped, 0));
}

bool StackIndexSelect(StackedCall& call) {
  if (!call.values[1].isInt() || call.RankOf(0) == 0) return false;
  const int64_t axis = c10::maybe_wrap_dim(call.values[1].toInt(), call.RankOf(0));
  if (!call.IsStacked(2)) return call.Finish(call.Take(0).index_select(axis + 1, call.values[2].toTensor()));
  const at::Tensor index = call.Take(2).reshape({call.count, -1});
  if (!call.IsStacked(0)) {
    const at::Tensor picked = call.values[0].toTensor().index_select(axis, index.flatten());
    return call.Finish(picked.unflatten(axis, index.sizes()).movedim(axis, 0));
  }
  const at::Tensor whole = call.Take(0);
  at::DimVector sizes(whole.sizes()), spread(whole.dim(), 1);
  spread[0] = call.count;
  spread[axis + 1] = sizes[axis + 1] = index.size(1);
  return call.Finish(whole.gather(axis + 1, index.to(at::kLong).view(spread).expand(sizes)));
}

}  // namespace ltn
