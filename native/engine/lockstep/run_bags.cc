// Runs `embedding_bag` once for several requests, by concatenating their ids and shifting each request's offsets to
// where its ids start.
#include <algorithm>
#include <utility>
#include <vector>

#include "engine/devices/lane.h"
#include "engine/lockstep/operator_run.h"

namespace ltn {
namespace {

enum Argument { kIds = 1, kOffsets = 2, kSampleWeights = 6, kIncludesLastOffset = 7 };

// The members' tensors, if all are vectors of one dtype on one device. Otherwise empty.
std::vector<at::Tensor> VectorsOf(GroupValue& value, const Members& members) {
  std::vector<at::Tensor> vectors;
  for (const uint32_t id : *members) {
    if (!value.Of(id).isTensor() || !value.Of(id).toTensor().defined()) return {};
    const at::Tensor& each = vectors.emplace_back(value.Of(id).toTensor());
    if (each.is_nested() || each.layout() != at::kStrided || each.dim() != 1 || each.dtype() != vectors[0].dtype() ||
        each.device() != vectors[0].device())
      return {};
  }
  return vectors;
}

struct BagSizes {
  int64_t ids;
  int64_t offsets;

  bool operator==(const BagSizes&) const = default;
};

// The offsets into the concatenated ids. Undefined unless each request's offsets partition that request's ids exactly.
at::Tensor StartsOnHost(const at::Tensor& offsets, c10::ArrayRef<BagSizes> requests, bool includes_last) {
  const int64_t* own = offsets.const_data_ptr<int64_t>();
  std::vector<int64_t> starts;
  int64_t base = 0;
  for (const BagSizes& request : requests) {
    const int64_t* end = own + request.offsets;
    if (own[0] != 0 || !std::is_sorted(own, end) || (includes_last ? end[-1] != request.ids : end[-1] > request.ids))
      return {};
    for (const int64_t offset : c10::ArrayRef(own, end - includes_last)) starts.push_back(base + offset);
    own = end;
    base += request.ids;
  }
  return at::tensor(starts);
}

// Validating offsets on a device would force a synchronization. They are clamped instead, which keeps each bag within
// its request's ids. As in PyTorch's kernel, a request's last bag ends with its ids, whatever the last offset says.
at::Tensor StartsOnDevice(const at::Tensor& offsets, c10::ArrayRef<BagSizes> requests, bool includes_last) {
  const int64_t count = std::ssize(requests);
  if (std::ranges::count(requests, requests[0]) == count) {
    const auto [ids, width] = requests[0];
    const at::Tensor starts = offsets.view({count, width}).narrow(1, 0, width - includes_last).clamp(0, ids);
    starts.select(1, 0).zero_();
    return starts.add(at::arange(count, offsets.options()).unsqueeze(1), ids).flatten();
  }
  // Three numbers for each bag: the index of its offset, the offset's upper limit, and where its request's ids start.
  std::vector<int64_t> table;
  int64_t index = 0, base = 0;
  for (const BagSizes& request : requests) {
    for (int64_t bag = 0; bag < request.offsets - includes_last; ++bag)
      table.insert(table.end(), {index + bag, bag == 0 ? 0 : request.ids, base});
    index += request.offsets;
    base += request.ids;
  }
  const auto columns = Lane::Current()->ToDevice(at::tensor(table), /*copies=*/false).view({-1, 3}).unbind(1);
  return offsets.index_select(0, columns[0]).clamp_min(0).minimum(columns[1]) + columns[2];
}

}  // namespace

bool OperatorRun::TryBags(const Members& members) {
  for (size_t index = 0; index < inputs_.size(); ++index) {
    if (index != kIds && index != kOffsets && index != kSampleWeights && !inputs_[index]->is_shared()) return false;
  }
  LoadFirst(members);
  const bool includes_last = stack_[kIncludesLastOffset].toBool();
  const bool has_weights = !inputs_[kSampleWeights]->is_shared() || !stack_[kSampleWeights].isNone();
  const auto ids = VectorsOf(*inputs_[kIds], members), offsets = VectorsOf(*inputs_[kOffsets], members);
  const auto weights = has_weights ? VectorsOf(*inputs_[kSampleWeights], members) : ids;
  if (ids.empty() || offsets.empty() || weights.empty() || offsets[0].device() != ids[0].device() ||
      (offsets[0].dtype() != at::kLong && offsets[0].dtype() != at::kInt))
    return false;
  std::vector<BagSizes> requests;
  for (size_t index = 0; index < ids.size(); ++index) {
    if (offsets[index].numel() <= includes_last || weights[index].numel() != ids[index].numel()) return false;
    requests.push_back({ids[index].numel(), offsets[index].numel()});
  }
  const auto find_starts = ids[0].is_cpu() ? StartsOnHost : StartsOnDevice;
  const at::Tensor starts = find_starts(at::cat(offsets).to(at::kLong), requests, includes_last);
  if (!starts.defined()) return false;
  stack_[kIds] = at::cat(ids);
  stack_[kOffsets] = starts.to(offsets[0].scalar_type());
  if (has_weights) stack_[kSampleWeights] = at::cat(weights);
  stack_[kIncludesLastOffset] = false;
  if (!Call()) return false;

  const at::Tensor sums = stack_[0].toTensor().contiguous();
  band_.Account(sums.nbytes());
  std::vector<c10::IValue> parts(members->back() + 1);
  int64_t first = 0;
  for (size_t index = 0; index < requests.size(); ++index) {
    const int64_t bags = requests[index].offsets - includes_last;
    parts[(*members)[index]] = PartOfPack(sums, first * sums.size(1), {bags, sums.size(1)});
    first += bags;
  }
  outputs_.push_back(GroupValue::Apart(std::move(parts), members, /*is_private=*/true));
  // Only the backward pass needs the other results, and RuleFor picks this rule only if they are unused.
  outputs_.resize(instruction_.outputs.size(), GroupValue::Shared({}));
  return true;
}

}  // namespace ltn
