// Running an operator once for requests whose arguments have the same layouts.
#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "engine/lockstep/operator_run.h"

namespace ltn {
namespace {

bool HoldsTensors(const c10::IValue& value) {
  return value.isList() && std::ranges::any_of(value.toListRef(), std::mem_fn(&c10::IValue::isTensor));
}

}  // namespace

bool OperatorRun::TryMetadata(const Members& members) {
  LoadFirst(members);
  return Call() && ShareResults(members);
}

// A view depends only on its base's layout, so the first request's view determines the views of all the others.
bool OperatorRun::TryView(const Members& members) {
  for (size_t index = 1; index < inputs_.size(); ++index) {
    // Of a per-request tensor argument, only `other` (as in `view_as`) is read for its layout alone. The `start` of
    // `narrow` may be a tensor too, and its value matters.
    if (!inputs_[index]->is_shared() && inputs_[index]->First(members).isTensor() &&
        InputNamed(instruction_.node, "other") != instruction_.node->input(index))
      return false;
  }
  if (inputs_[0]->is_shared()) return !instruction_.is_private && TryMetadata(members);
  const Stacked* base = inputs_[0]->OwnStack(members);
  if (base == nullptr) return false;
  LoadFirst(members);
  const auto is_view = [&](const c10::IValue& result) {
    const at::Tensor& tensor = result.toTensor();
    return IsOrdinary(tensor) && tensor.is_alias_of(base->first) && tensor.dtype() == base->first.dtype();
  };
  if (!Call() || !std::ranges::all_of(stack_, is_view)) return false;
  for (c10::IValue& view : stack_) outputs_.push_back(GroupValue::FromStack({view.toTensor(), base->step}, members));
  return true;
}

// Returns the cached layouts, or runs the operator on the first request to learn them. Null if that run raises or an
// argument has no layout key.
std::shared_ptr<ResultLayouts> OperatorRun::LayoutsFor(const Members& members) {
  std::string key;
  for (size_t index = 0; index < inputs_.size(); ++index) {
    if (instruction_.inputs[index].is_constant) continue;
    key += inputs_[index]->is_shared() ? 'S' : 'E';
    if (!AppendLayoutKey(inputs_[index]->First(members), key)) return nullptr;
  }
  if (auto known = instruction_.layouts->Find(key)) return known;
  LoadFirst(members);
  if (instruction_.rule.kind == Rule::kInPlace) stack_[0] = stack_[0].toTensor().clone();
  const torch::jit::Stack arguments = stack_;
  if (!Call()) return nullptr;
  auto layouts = std::make_shared<ResultLayouts>(arguments, stack_);
  stack_.clear();
  instruction_.layouts->Add(std::move(key), layouts);
  return layouts;
}

// Returns false if stacking the argument needs a copy that is not worthwhile.
bool OperatorRun::AddStacked(StackedCall& call, size_t index, const Members& members) {
  GroupValue& input = *inputs_[index];
  const c10::IValue first = input.First(members);
  if (input.is_shared() || !(first.isTensor() || HoldsTensors(first))) return call.Add(first, false), true;
  if (first.isTensor()) {
    return call.Add(input.AnyStack(members, !instruction_.inputs[index].is_private).Whole(call.count), true), true;
  }
  c10::impl::GenericList wholes = first.toList().copy();
  for (size_t position = 0; position < wholes.size(); ++position) {
    if (!first.toListRef()[position].isTensor()) continue;
    const auto items = c10::fmap(*members, [&](uint32_t id) { return input.Of(id).toListRef()[position].toTensor(); });
    const std::optional<Stacked> in_place = ViewAsStack(items);
    if (!in_place && !IsWorthCopying(items[0])) return false;
    wholes.set(position, (in_place ? *in_place : CopyToStack(items)).Whole(call.count));
  }
  return call.Add(wholes, true), true;
}

Way OperatorRun::TryStacked(const Members& members) {
  const Rule& rule = instruction_.rule;
  if (rule.kind == Rule::kMetadata) return TryMetadata(members) ? Way::kShared : Way::kNoRule;
  if (rule.kind == Rule::kView) return TryView(members) ? Way::kShared : Way::kNoRule;
  const bool is_in_place = rule.kind == Rule::kInPlace;
  if (is_in_place && (inputs_[0]->OwnStack(members) == nullptr || WritesWhatItReads(members))) return Way::kNoRule;
  const auto is_costly = [&](GroupValue* input) {
    const c10::IValue& first = input->First(members);
    return !input->is_shared() && first.isTensor() && !IsWorthCopying(first.toTensor()) && !input->OwnStack(members);
  };
  if (std::ranges::any_of(inputs_, is_costly)) return Way::kTooLargeToCopy;

  const std::shared_ptr<ResultLayouts> layouts = LayoutsFor(members);
  if (!layouts) return Way::kNeighbourRaised;
  if (layouts->is_refused) return Way::kNoRule;
  if (layouts->has_view) return rule.kind == Rule::kViewOrCopy && TryView(members) ? Way::kShared : Way::kNoRule;
  StackedCall call(*instruction_.node, instruction_.run, std::ssize(*members));
  const bool computes =
      is_in_place || std::ranges::any_of(layouts->each, [](const ResultLayout& each) { return !each.same_as; });
  band_.Account(call.count * layouts->bytes);
  try {
    for (size_t index = 0; index < inputs_.size() && computes; ++index) {
      if (!AddStacked(call, index, members)) return Way::kTooLargeToCopy;
    }
    if (computes && !rule.stack(call)) return layouts->is_refused = true, Way::kNoRule;
    for (const ResultLayout& layout : layouts->each) {
      outputs_.push_back(layout.same_as
                             ? Register::reclaim_copy(inputs_[*layout.same_as])
                             : GroupValue::FromStack(layout.Apply(call.values.at(outputs_.size()).toTensor(),
                                                                  call.count, rule.kind == Rule::kViewOrCopy),
                                                     members));
    }
    return Way::kShared;
  } catch (...) {
    RethrowIfOutOfMemory();
    outputs_.clear();
    if (!is_in_place) return failed_layouts_ = layouts, Way::kNoRule;
    // The operator may have written part of its argument, so none of these requests can continue in this walk.
    layouts->is_refused = true;
    Fail(members);
    return Way::kShared;
  }
}

}  // namespace ltn
