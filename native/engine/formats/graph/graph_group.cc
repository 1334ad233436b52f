#include "engine/formats/graph/graph_group.h"

#include <torch/csrc/jit/python/update_graph_executor_opt.h>

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

namespace ltn {
namespace {

// Collects the value that `pick` takes from each member into one register.
template <class Pick>
Register Gather(Band& band, const Pick& pick) {
  std::vector<c10::IValue> each;
  each.reserve(band.members.size());
  for (Member& member : band.members) each.push_back(pick(member));
  return GroupValue::Apart(std::move(each), band.live(), /*is_private=*/true);
}

// Combines the values of several requests by stacking each tensor on a new axis 0. Returns nullopt if the requests
// differ in CallForm.
std::optional<std::vector<c10::IValue>> StackValues(c10::ArrayRef<c10::ArrayRef<c10::IValue>> requests) {
  std::vector<CallForm> forms;
  for (const auto values : requests) {
    std::optional<CallForm> form = FormOf(values);
    if (!form || form->key != (forms.empty() ? *form : forms[0]).key) return std::nullopt;
    forms.push_back(std::move(*form));
  }
  size_t next = 0;
  const auto stack = [&](const at::Tensor& first) {
    const auto column = c10::fmap(forms, [place = next++](const CallForm& form) { return form.tensors[place]; });
    const auto is_alike = [&](const at::Tensor& each) { return IsOrdinary(each) && HaveSameLayout(each, first); };
    const auto in_place = std::ranges::all_of(column, is_alike) ? ViewAsStack(column) : std::nullopt;
    return in_place ? in_place->Whole(std::ssize(column)).contiguous() : at::stack(column);
  };
  return c10::fmap(requests[0], [&](const c10::IValue& value) { return MapTensors(value, stack); });
}

c10::IValue OneOfStack(const c10::IValue& stacked, size_t index) {
  return MapTensors(stacked, [&](const at::Tensor& whole) { return Stacked::Of(whole).At(index); });
}

}  // namespace

GraphGroup::GraphGroup(std::shared_ptr<const GroupCode> code, const std::vector<Location>& constants, GraphState& state,
                       Replayer* replayer, Tally& tally)
    : code_(std::move(code)), constants_(constants), state_(state), replayer_(replayer), tally_(tally) {}

Attributes::key_type GraphGroup::AttributeAt(const Location& location) const {
  const ObjectPtr& module = state_.contents.modules.at(location.module);
  return {module.get(), module->type()->getAttributeSlot(location.attribute)};
}

void GraphGroup::Run(Band& band) {
  // Forks and calls through interfaces still go through LibTorch's executor.
  const torch::jit::GraphOptimizerEnabledGuard no_profiling(false);
  if (replayer_ == nullptr || code_->exposes_arguments || band.writes_in_place || !RunByReplay(band)) RunByWalk(band);
}

void GraphGroup::RunByWalk(Band& band) {
  const std::vector<Location>& slots = state_.slots;
  const auto state_at = [&](size_t slot) { return Gather(band, [&](Member& member) { return member.state[slot]; }); };
  std::vector<Register> inputs{GroupValue::Shared(state_.contents.root)};
  for (size_t index = 0; index < band.members[0].arguments.size(); ++index)
    inputs.push_back(Gather(band, [&](Member& member) { return std::move(member.arguments[index]); }));
  for (const Location& each : constants_) {
    const size_t slot = std::ranges::find(slots, each) - slots.begin();
    const auto& copies = state_.contents.constants;
    inputs.push_back(slot < slots.size() ? state_at(slot)
                                         : GroupValue::Shared(copies.empty() ? each.constant : copies.at(each)));
  }
  Attributes attributes;
  for (size_t slot = 0; slot < slots.size(); ++slot) {
    if (slots[slot].module != nullptr) attributes[AttributeAt(slots[slot])] = state_at(slot);
  }

  const Register result = Walk(*code_, band, std::move(inputs), attributes);
  tally_.Add(band.counts);
  if (band.live()->empty()) return;
  for (const uint32_t id : *band.live()) band.members[id].result = result->Of(id);
  for (size_t slot = 0; slot < slots.size(); ++slot) {
    if (slots[slot].module == nullptr) continue;
    const Register value = attributes.extract(AttributeAt(slots[slot])).mapped();
    for (const uint32_t id : *band.live()) band.members[id].state[slot] = value->Of(id);
  }
  if (attributes.empty()) return;
  const std::lock_guard lock(mutex_);
  caches_.clear();
  cached_values_.clear();
  for (const auto& [attribute, value] : attributes) {
    caches_.push_back(attribute);
    cached_values_.push_back(value->Of(band.live()->back()));
  }
  TrimStorages(cached_values_);
}

// Passes the band to the replayer as one call, with the requests stacked on axis 0. False if they cannot be stacked.
bool GraphGroup::RunByReplay(Band& band) {
  const size_t count = band.members.size();
  auto arguments = StackValues(
      c10::fmap(band.members, [](const Member& member) { return c10::ArrayRef<c10::IValue>(member.arguments); }));
  if (!arguments) return false;
  // The extra argument keeps a band from matching a graph that was captured for a single call.
  arguments->emplace_back(static_cast<int64_t>(count));
  const c10::IValue results = replayer_->Run(std::move(*arguments), [&](std::vector<c10::IValue> given) {
    given.pop_back();
    std::vector<Member> members(count);
    for (size_t index = 0; index < count; ++index)
      members[index].arguments = c10::fmap(given, [&](const c10::IValue& each) { return OneOfStack(each, index); });
    Band inner(members, band.max_value_bytes);
    RunByWalk(inner);
    band.Account(inner.largest_value());
    const auto stacked =
        inner.live()->size() == count
            ? StackValues(c10::fmap(members, [](const Member& member) { return c10::ArrayRef(member.result); }))
            : std::nullopt;
    if (!stacked) throw BandTooLarge();
    return stacked->front();
  });
  for (size_t index = 0; index < count; ++index) band.members[index].result = OneOfStack(results, index);
  return true;
}

void GraphGroup::Finish() {
  for (size_t index = 0; index < caches_.size(); ++index)
    caches_[index].first->setSlot(caches_[index].second, std::move(cached_values_[index]));
}

}  // namespace ltn
