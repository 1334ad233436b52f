#include "engine/kernels/gemm/panels.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "engine/kernels/gemm/weight_memory.h"

namespace ltn {
namespace {

struct KnownWeights {
  std::mutex mutex;
  std::multimap<const c10::StorageImpl*, std::weak_ptr<const PackedWeight>> by_storage;
};

KnownWeights& known_weights = *new KnownWeights;

}  // namespace

template <class Move>
void Panels::ForEachPanel(float* weight, const Move& move) const {
  const VectorKernels& kernels = *ChosenKernels();
  ParallelForEach(packed_.size(0) * count(), depth_ * kernels.panel_width * kWorkOfNumber, [&](int64_t index) {
    const int64_t group = index / count(), first = index % count() * kernels.panel_width;
    const int64_t columns = std::min(kernels.panel_width, columns_ - first);
    move(weight + (group * columns_ + first) * depth_, columns, const_cast<float*>(data(group)) + first * depth_,
         RoundUp(columns, kernels.lanes));
  });
}

Panels::Panels(const at::Tensor& weight, int64_t groups)
    : sizes_(weight.sizes().vec()),
      columns_(weight.size(0) / groups),
      depth_(weight.numel() / weight.size(0)),
      packed_(NewWeightMemory({groups, RoundUp(columns_, ChosenKernels()->lanes) * depth_}, at::kFloat)) {
  const at::Tensor dense = weight.contiguous();
  ForEachPanel(const_cast<float*>(FloatsOf(dense)), [&](const float* rows, int64_t count, float* panel, int64_t width) {
    if (count < width) std::memset(panel, 0, depth_ * width * sizeof(float));
    ChosenKernels()->transpose(rows, depth_, count, depth_, panel, width);
  });
}

bool Panels::AreWorthMaking(const at::Tensor& weight, int64_t groups) {
  constexpr int64_t kFreePadding = 64 * 1024;
  if (ChosenKernels() == nullptr || !IsPlainFloat(weight) || weight.numel() == 0) return false;
  const int64_t columns = weight.size(0) / groups;
  return weight.numel() / columns * RoundUp(columns, ChosenKernels()->lanes) <= 2 * weight.numel() + kFreePadding;
}

at::Tensor Panels::Unpack() const {
  at::Tensor weight = NewFloats(sizes_);
  ForEachPanel(weight.mutable_data_ptr<float>(), [&](float* rows, int64_t count, const float* panel, int64_t width) {
    ChosenKernels()->transpose(panel, width, depth_, count, rows, depth_);
  });
  return weight;
}

void Panels::CopyColumn(int64_t column, float* to) const {
  const VectorKernels& kernels = *ChosenKernels();
  const int64_t first = column - column % kernels.panel_width;
  const int64_t width = std::min(kernels.panel_width, RoundUp(columns_ - first, kernels.lanes));
  const float* from = data() + first * depth_ + column - first;
  for (int64_t k = 0; k < depth_; ++k) to[k] = from[k * width];
}

PackedWeight::PackedWeight(const at::Tensor& weight, int64_t groups)
    : Panels(weight, groups),
      storage_(weight.storage()),
      geometry_(weight),
      groups_(groups),
      is_whole_storage_(weight.is_non_overlapping_and_dense() && weight.nbytes() == storage_.nbytes()) {}

bool PackedWeight::IsOf(const at::Tensor& weight, int64_t groups) const {
  return groups == groups_ && weight.sizes() == geometry_.sizes() && weight.strides() == geometry_.strides() &&
         weight.storage_offset() == geometry_.storage_offset();
}

void PackedWeight::Restore() const {
  NewFloats({0}).set_(storage_, 0, geometry_.sizes(), geometry_.strides()).copy_(Unpack());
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

std::shared_ptr<const PackedWeight> PackedWeight::Existing(const at::Tensor& weight) {
  for (const auto& packed : MadeFrom(weight.storage())) {
    if (packed->IsOf(weight, 1)) return packed;
  }
  return nullptr;
}

std::shared_ptr<const PackedWeight> PackedWeight::Of(const at::Tensor& weight, int64_t groups) {
  for (const auto& packed : MadeFrom(weight.storage())) {
    if (packed->IsOf(weight, groups)) return packed;
  }
  const auto packed = std::make_shared<const PackedWeight>(weight, groups);
  const std::lock_guard lock(known_weights.mutex);
  std::erase_if(known_weights.by_storage, [](const auto& entry) { return entry.second.expired(); });
  known_weights.by_storage.emplace(weight.storage().unsafeGetStorageImpl(), packed);
  return packed;
}

}  // namespace ltn
