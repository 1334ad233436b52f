// Runs an operator once for requests of different shapes, by concatenating their elements or rows into a pack without
// padding. Each request gets a view into the result, so the next operator finds its input already packed.
#include <c10/util/accumulate.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "engine/base/storage_view.h"
#include "engine/devices/lane.h"
#include "engine/lockstep/operator_run.h"

namespace ltn {
namespace {

at::IntArrayRef LeadingSizes(const at::Tensor& tensor) { return tensor.sizes().slice(0, tensor.dim() - 1); }

// The members' tensors, if all are ordinary, have at least one axis, and share a dtype and a device. Otherwise empty.
std::vector<at::Tensor> PackableTensors(GroupValue& value, const Members& members) {
  std::vector<at::Tensor> tensors;
  tensors.reserve(members->size());
  for (const uint32_t id : *members) {
    if (!value.Of(id).isTensor()) return {};
    const at::Tensor& tensor = tensors.emplace_back(value.Of(id).toTensor());
    if (!IsOrdinary(tensor) || tensor.dim() == 0 || tensor.dtype() != tensors[0].dtype() ||
        tensor.device() != tensors[0].device())
      return {};
  }
  return tensors;
}

PackedShapes ShapesOf(Tensors tensors) {
  PackedShapes shapes{tensors[0].dim(), tensors[0].dim(), true};
  for (const at::Tensor& each : tensors) {
    shapes.least_rank = std::min(shapes.least_rank, each.dim());
    shapes.greatest_rank = std::max(shapes.greatest_rank, each.dim());
    shapes.are_single_rows &= each.numel() == each.size(-1);
  }
  return shapes;
}

bool HaveOneWidth(Tensors tensors) {
  return std::ranges::all_of(tensors, [&](const at::Tensor& each) { return each.size(-1) == tensors[0].size(-1); });
}

// The per-request tensors of each argument of an operator. The entry for a shared argument is empty.
struct RequestOperands {
  c10::SmallVector<std::vector<at::Tensor>, 4> tensors;
  // The index of the first argument that is not shared.
  size_t leader = 0;

  bool AllMatchLeader(bool (*match)(const at::Tensor&, const at::Tensor&)) const {
    return std::ranges::all_of(
        tensors, [&](const auto& each) { return each.empty() || std::ranges::equal(each, tensors[leader], match); });
  }
};

}  // namespace

// Returns an undefined tensor if packing needs a copy that is not allowed or not worthwhile.
at::Tensor OperatorRun::Pack(size_t index, const Members& members, Tensors tensors, bool as_rows, bool may_copy) {
  at::Tensor pack = ViewAsPack(tensors, as_rows);
  if (pack.defined() || !may_copy || !IsWorthCopying(tensors[0])) return pack;
  pack = CopyToPack(tensors, as_rows);
  const auto is_contiguous = [](const at::Tensor& each) { return each.is_contiguous(); };
  if (instruction_.inputs[index].is_private || !std::ranges::all_of(tensors, is_contiguous)) return pack;
  // Replace the input by views of the pack, so that the next layer that reads the input need not copy it again.
  int64_t start = 0;
  inputs_[index]->Replace(members, c10::fmap(tensors, [&](const at::Tensor& each) {
                            return ViewOfStorage(pack, pack.scalar_type(), each.sizes(), each.strides(),
                                                 (start += each.numel()) - each.numel());
                          }));
  return pack;
}

Way OperatorRun::TryPacked(const Members& members) {
  const Rule& rule = instruction_.rule;
  const Packing& packing = rule.packing;
  const size_t operands = CountOperands(*instruction_.node);
  if (TrySegments(members)) return Way::kShared;
  RequestOperands own;
  own.tensors.resize(inputs_.size());
  for (size_t index = inputs_.size(); index-- > 0;) {
    if (inputs_[index]->is_shared()) continue;
    if (index != packing.input && !packing.broadcasts) return Way::kUnlikeShapes;
    if ((own.tensors[own.leader = index] = PackableTensors(*inputs_[index], members)).empty())
      return Way::kUnlikeShapes;
  }
  if (packing.unit == Packing::kRows && own.leader != packing.input) return Way::kUnlikeShapes;
  const Tensors leader = own.tensors[own.leader];
  const PackedShapes shapes = ShapesOf(leader);

  LoadFirst(members);
  // A conversion that changes nothing returns its input itself, and that aliasing must be preserved.
  if (rule.kind == Rule::kViewOrCopy) {
    if (!packing.accepts(*instruction_.node, shapes, stack_)) return Way::kUnlikeShapes;
    if (!Call()) return Way::kNeighbourRaised;
    if (stack_[0].isSameIdentity(leader[0]))
      return outputs_.push_back(Register::reclaim_copy(inputs_[0])), Way::kShared;
    LoadFirst(members);
  }
  bool has_only_numbers = true;
  for (size_t index = 0; index < operands && packing.broadcasts; ++index) {
    if (!inputs_[index]->is_shared() || !stack_[index].isTensor() || stack_[index].toTensor().dim() == 0) continue;
    // A shared tensor must be a single row, which broadcasts over the pack just as over each request's rows.
    const at::Tensor row = stack_[index].toTensor();
    if (!IsOrdinary(row) || row.numel() != row.size(-1) || row.dim() > shapes.least_rank) return Way::kUnlikeShapes;
    has_only_numbers &= row.numel() == 1;
    stack_[index] = row.flatten();
  }
  const bool by_elements = packing.unit == Packing::kElements && has_only_numbers &&
                           own.AllMatchLeader([](const at::Tensor& each, const at::Tensor& like) {
                             return each.is_contiguous() && each.sizes() == like.sizes();
                           });
  if (!by_elements) {
    if (!own.AllMatchLeader(
            [](const auto& each, const auto& like) { return LeadingSizes(each) == LeadingSizes(like); }))
      return Way::kUnlikeShapes;
    for (size_t index = 0; index < operands; ++index) {
      // A packed result is row-major. Run alone, a layer's result is always row-major, but another operator's result is
      // row-major only if its operands are.
      const bool has_order =
          (rule.is_layer && index == packing.input) || std::ranges::all_of(own.tensors[index], HasEvenRows);
      if (!has_order || !HaveOneWidth(own.tensors[index])) return Way::kUnlikeShapes;
    }
  }
  if (packing.accepts != nullptr && !packing.accepts(*instruction_.node, shapes, stack_)) return Way::kUnlikeShapes;

  const bool is_in_place = rule.kind == Rule::kInPlace;
  if (is_in_place && WritesWhatItReads(members)) return Way::kNoRule;
  for (size_t index = 0; index < operands; ++index) {
    if (own.tensors[index].empty()) continue;
    stack_[index] = Pack(index, members, own.tensors[index], !by_elements, !(is_in_place && index == 0));
    if (!stack_[index].toTensor().defined()) return Way::kTooLargeToCopy;
  }
  const int64_t units = stack_[own.leader].toTensor().size(0);
  if (!Call()) return is_in_place ? (Fail(members), Way::kShared) : Way::kNeighbourRaised;
  if (is_in_place) return outputs_.push_back(Register::reclaim_copy(inputs_[0])), Way::kShared;

  const auto is_new_pack = [&](const c10::IValue& result) {
    const at::Tensor& pack = result.toTensor();
    return IsOrdinary(pack) && pack.dim() > 0 && pack.size(0) == units && pack.is_contiguous() &&
           pack.use_count() == 1 && pack.storage().use_count() == 1;
  };
  if (!std::ranges::all_of(stack_, is_new_pack)) return Way::kNoRule;
  for (const c10::IValue& result : stack_) {
    const at::Tensor& pack = result.toTensor();
    band_.Account(pack.nbytes());
    std::vector<c10::IValue> parts(members->back() + 1);
    int64_t start = 0;
    for (size_t position = 0; position < leader.size(); ++position) {
      at::DimVector sizes(by_elements ? leader[position].sizes() : LeadingSizes(leader[position]));
      sizes.append(pack.sizes().begin() + 1, pack.sizes().end());
      parts[(*members)[position]] = PartOfPack(pack, start, sizes);
      start += c10::multiply_integers(sizes);
    }
    outputs_.push_back(GroupValue::Apart(std::move(parts), members, /*is_private=*/true));
  }
  return Way::kShared;
}

// On a device, computes the sum or mean over each request's rows in one launch. Pooling a text's tokens does this.
bool OperatorRun::TrySegments(const Members& members) {
  const Node* node = instruction_.node;
  if (Lane::Current() == nullptr || !Is(node, {"sum", "mean"}) || inputs_.size() != 4 ||
      !std::ranges::all_of(inputs_.slice(1), &GroupValue::is_shared))
    return false;
  LoadFirst(members);
  const std::vector<at::Tensor> tensors = PackableTensors(*inputs_[0], members);
  if (tensors.empty() || tensors[0].is_cpu() || !tensors[0].is_floating_point() || !stack_[3].isNone() ||
      !stack_[1].isIntList() || stack_[1].toListRef().size() != 1)
    return false;
  const int64_t rank = tensors[0].dim(), axis = stack_[1].toListRef()[0].toInt();
  const auto is_list_of_rows = [&](const at::Tensor& each) {
    return each.dim() == rank && each.is_contiguous() && each.numel() == each.size(-2) * each.size(-1);
  };
  if (rank < 2 || (axis != -2 && axis != rank - 2) || !std::ranges::all_of(tensors, is_list_of_rows) ||
      !HaveOneWidth(tensors))
    return false;
  const at::Tensor rows = Pack(0, members, tensors, /*as_rows=*/true, /*may_copy=*/true);
  const auto lengths = c10::fmap(tensors, [](const at::Tensor& each) { return each.size(-2); });
  // segment_reduce accumulates in its input's dtype, whereas `sum` accumulates in at least float32.
  const at::Tensor sums =
      at::segment_reduce(rows.to(at::promote_types(rows.scalar_type(), at::kFloat)), node->kind().toUnqualString(),
                         Lane::Current()->ToDevice(at::tensor(lengths), /*copies=*/false), {}, {}, 0,
                         /*unsafe=*/true);
  at::DimVector sizes(stack_[2].toBool() ? rank + 1 : rank, 1);
  sizes.front() = std::ssize(tensors);
  sizes.back() = rows.size(1);
  outputs_.push_back(GroupValue::FromStack(Stacked::Of(sums.to(rows.scalar_type()).view(sizes)), members));
  return true;
}

}  // namespace ltn
