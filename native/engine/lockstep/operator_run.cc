#include "engine/lockstep/operator_run.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "engine/base/failure.h"

namespace ltn {
namespace {

// The bytes that an operator has just allocated for its results. Views of existing memory do not count.
int64_t NewBytes(c10::ArrayRef<c10::IValue> results) {
  int64_t bytes = 0;
  for (const c10::IValue& result : results) {
    if (result.isTensor() && IsOrdinary(result.toTensor()) && result.toTensor().use_count() == 1 &&
        result.toTensor().storage().use_count() == 1)
      bytes += result.toTensor().storage().nbytes();
  }
  return bytes;
}

}  // namespace

void OperatorRun::Run(const Members& members) {
  const auto is_shared = [](const GroupValue* input) { return input->is_shared(); };
  const bool has_several = members->size() > 1;
  // The compiler gives each request its own copy of every written value. Writing a shared one would mix requests.
  for (const size_t index : instruction_.writes) TORCH_INTERNAL_ASSERT(!has_several || !inputs_[index]->is_shared());
  if (instruction_.is_pure && std::ranges::all_of(inputs_, is_shared)) return RunOnce(members);
  if (!has_several) return RunApart(members, Way::kAlone);
  if (instruction_.rule.kind == Rule::kNone) return RunApart(members, instruction_.reason);
  if (instruction_.rule.kind == Rule::kBags)
    return TryBags(members) ? Count(Way::kShared, members) : RunApart(members, Way::kNoRule);
  const bool is_uniform = std::ranges::all_of(inputs_, [&](GroupValue* input) { return input->IsUniform(members); });
  const Way way = TryTogether(members, is_uniform);
  if (way == Way::kShared) return Count(way, members);
  if (!is_uniform && instruction_.rule.is_layer) return RunInClasses(members);
  RunApart(members, way);
}

Way OperatorRun::TryTogether(const Members& members, bool is_uniform) {
  const Packing& packing = instruction_.rule.packing;
  if (packing.unit == Packing::kNone) return is_uniform ? TryStacked(members) : Way::kUnlikeShapes;
  if (!is_uniform) return TryPacked(members);
  // Unlike stacking, packing needs no extra run on the first request, and for large tensors it costs no more.
  const c10::IValue& first = inputs_[packing.input]->First(members);
  const bool is_large = first.isTensor() && first.toTensor().is_cpu() && first.toTensor().numel() > kSmallTensor;
  return is_large && TryPacked(members) == Way::kShared ? Way::kShared : TryStacked(members);
}

void OperatorRun::RunOnce(const Members& members) {
  // In a band of one, every value is shared.
  if (band_.members.size() == 1) Count(Way::kAlone, members);
  if (members->size() > 1 && instruction_.reason == Way::kReadsMemoryLayout)
    return RunApart(members, instruction_.reason);
  LoadFirst(members);
  if (!Call()) return Fail(members);
  if (members->size() == 1) band_.Account(NewBytes(stack_));
  if (!ShareResults(members)) RunApart(members, Way::kNoRule);
}

bool OperatorRun::ShareResults(const Members& members) {
  const auto count = std::ssize(*members);
  if (!instruction_.is_private || count == 1) {
    for (c10::IValue& result : stack_) outputs_.push_back(GroupValue::Shared(std::move(result)));
    return true;
  }
  if (stack_.size() != 1 || NewBytes(stack_) == 0 || !stack_[0].toTensor().is_non_overlapping_and_dense()) return false;
  const at::Tensor& result = stack_[0].toTensor();
  band_.Account(count * result.nbytes());
  const Stacked copies = Stacked::Allocate(count, result.sizes(), result.strides(), result.options());
  copies.Whole(count).copy_(result);
  outputs_.push_back(GroupValue::FromStack(copies, members));
  return true;
}

void OperatorRun::RunApart(const Members& members, Way reason) {
  std::vector<std::vector<c10::IValue>> results(instruction_.outputs.size());
  for (auto& each : results) each.resize(members->back() + 1);
  int64_t bytes = 0;
  for (const uint32_t id : *members) {
    stack_.clear();
    for (GroupValue* input : inputs_) stack_.push_back(input->Of(id));
    std::optional<SeedGuard> seeded;
    if (band_.members[id].generators) seeded.emplace(band_.members[id].generators);
    if (!Call()) {
      band_.Leave(id, Member::kRaised);
      continue;
    }
    band_.Account(bytes += NewBytes(stack_));
    for (size_t index = 0; index < results.size(); ++index) results[index][id] = std::move(stack_[index]);
  }
  const Members survivors = band_.Survivors(members);
  // If the rule threw but every request succeeds alone, the fault lies with the rule and not with a request's values.
  if (failed_layouts_ && survivors == members) failed_layouts_->is_refused = true;
  // A reshape that returned views did no work, so it is left out of the tally.
  if (bytes > 0 || instruction_.rule.kind != Rule::kViewOrCopy)
    Count(failed_layouts_ && survivors != members ? Way::kNeighbourRaised : reason, members);
  failed_layouts_.reset();
  for (auto& each : results) outputs_.push_back(GroupValue::Apart(std::move(each), survivors, instruction_.is_private));
}

// Partitions the members by the layouts of their arguments, and stacks each class that has several members.
void OperatorRun::RunInClasses(const Members& members) {
  std::map<std::string, std::vector<uint32_t>> classes;
  for (const uint32_t id : *members) {
    std::string key;
    for (GroupValue* input : inputs_) {
      if (!input->is_shared()) AppendLayoutKey(input->Of(id), key);
    }
    classes[key].push_back(id);
  }
  std::vector<std::vector<std::pair<Members, Register>>> parts(instruction_.outputs.size());
  int64_t bytes = 0;
  for (auto& [key, ids] : classes) {
    const Members some = MakeMembers(std::move(ids));
    const auto is_uniform = [&](GroupValue* input) { return input->IsUniform(some); };
    const Way way =
        some->size() > 1 && std::ranges::all_of(inputs_, is_uniform) ? TryStacked(some) : Way::kUnlikeShapes;
    way == Way::kShared ? Count(way, some) : RunApart(some, way);
    const Members survivors = band_.Survivors(some);
    for (size_t index = 0; index < outputs_.size() && !survivors->empty(); ++index) {
      const c10::IValue& first = outputs_[index]->First(survivors);
      if (IsOrdinary(first.toTensor())) band_.Account(bytes += survivors->size() * first.toTensor().nbytes());
      parts[index].emplace_back(survivors, std::move(outputs_[index]));
    }
    outputs_.clear();
  }
  for (const auto& each : parts) outputs_.push_back(GroupValue::Combine(each));
}

bool OperatorRun::IsWorthCopying(const at::Tensor& first) const {
  // On a GPU, each operator call costs a kernel launch, so the copy is always worthwhile.
  return instruction_.rule.is_layer || !first.is_cpu() || first.numel() <= kSmallTensor;
}

// LibTorch rejects some overlaps between an output and an input, but might miss them in a view of several requests.
bool OperatorRun::WritesWhatItReads(const Members& members) const {
  return std::ranges::any_of(inputs_.slice(1), [&](GroupValue* input) {
    const c10::IValue& other = input->First(members);
    return other.isTensor() && IsOrdinary(other.toTensor()) && std::ranges::any_of(*members, [&](uint32_t id) {
             return input->Of(id).toTensor().is_alias_of(inputs_[0]->Of(id).toTensor());
           });
  });
}

void OperatorRun::LoadFirst(const Members& members) {
  stack_.clear();
  for (GroupValue* input : inputs_) stack_.push_back(input->First(members));
}

bool OperatorRun::Call() {
  try {
    const_cast<torch::jit::Operation&>(instruction_.run)(stack_);
    return true;
  } catch (...) {
    RethrowIfOutOfMemory();
    return false;
  }
}

void OperatorRun::RethrowIfOutOfMemory() const {
  if (std::string_view(CurrentFailure(code::kExecution).code) == code::kOutOfMemory) throw BandTooLarge();
}

void OperatorRun::Fail(const Members& members) {
  for (const uint32_t id : *members) band_.Leave(id, Member::kRaised);
}

void OperatorRun::Count(Way way, const Members& members) {
  if (instruction_.site) band_.counts[*instruction_.site][static_cast<size_t>(way)] += std::ssize(*members);
}

}  // namespace ltn
