#include "engine/kernels/gemm/packed_weight.h"

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "engine/kernels/gemm/packing.h"

namespace ltn {
namespace {

struct KnownWeights {
  std::mutex mutex;
  std::multimap<const c10::StorageImpl*, std::weak_ptr<const PackedWeight>> by_storage;
};

KnownWeights& known_weights = *new KnownWeights;

}  // namespace

PackedWeight::PackedWeight(Panels panels, const at::Tensor& weight)
    : Panels(std::move(panels)),
      storage_(weight.storage().getWeakStorageImpl()),
      geometry_(weight),
      covers_storage_(weight.is_non_overlapping_and_dense() && weight.nbytes() == weight.storage().nbytes()) {}

void PackedWeight::Fill(const at::Tensor& bytes) const {
  bytes.view(at::kFloat).as_strided(geometry_.sizes(), geometry_.strides()).copy_(Unpack().view(geometry_.sizes()));
}

std::vector<std::shared_ptr<const PackedWeight>> PackedWeight::MadeFrom(const c10::Storage& storage) {
  const std::lock_guard lock(known_weights.mutex);
  std::vector<std::shared_ptr<const PackedWeight>> found;
  for (auto [entry, end] = known_weights.by_storage.equal_range(storage.unsafeGetStorageImpl()); entry != end;
       ++entry) {
    if (auto packed = entry->second.lock()) found.push_back(packed);
  }
  return found;
}

std::shared_ptr<const PackedWeight> PackedWeight::Covering(const c10::Storage& storage) {
  const auto all = MadeFrom(storage);
  const auto found = std::ranges::find_if(all, &PackedWeight::covers_storage_);
  return found == all.end() ? nullptr : *found;
}

std::shared_ptr<const PackedWeight> PackedWeight::Of(const at::Tensor& weight, Layout layout,
                                                     std::optional<WeightFormat> quantize) {
  for (const auto& packed : MadeFrom(weight.storage())) {
    const at::TensorGeometry& geometry = packed->geometry_;
    if ((layout.is_table || layout == packed->layout()) && weight.sizes() == geometry.sizes() &&
        weight.strides() == geometry.strides() && weight.storage_offset() == geometry.storage_offset())
      return packed;
  }
  if (layout.column_axes > 1) Restore(weight);
  std::optional<Panels> panels =
      PackPanels(layout.column_axes > 1 ? weight.flatten(0, layout.column_axes - 1) : weight, layout, quantize);
  if (!panels) return nullptr;
  const auto packed = std::make_shared<const PackedWeight>(std::move(*panels), weight);
  const std::lock_guard lock(known_weights.mutex);
  std::erase_if(known_weights.by_storage, [](const auto& entry) { return entry.second.expired(); });
  known_weights.by_storage.emplace(weight.storage().unsafeGetStorageImpl(), packed);
  return packed;
}

}  // namespace ltn
