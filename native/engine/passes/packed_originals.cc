#include "engine/passes/packed_originals.h"

#include <algorithm>
#include <utility>

#include "engine/base/host_allocator.h"
#include "engine/ir/effects.h"

namespace ltn {
namespace {

constexpr size_t kMinFreedBytes = 16 << 10;

template <class Use>
void ForEachTensor(const c10::IValue& value, const Use& use) {
  value.visit([&](const c10::IValue& part) {
    if (part.isTensor() && part.toTensor().defined() && part.toTensor().has_storage()) use(part.toTensor());
    return part.isCustomClass();
  });
}

bool IsWeightOfLayer(const torch::jit::Use& use) {
  if (!use.user->kind().is_aten()) return false;
  if (Is(use.user, {"embedding"})) return use.offset == 0;
  if (Is(use.user, {"addmm"})) return use.offset == 2;
  return use.offset == 1 &&
         Is(use.user, {"linear", "matmul", "conv1d", "conv2d", "conv3d", "convolution", "_convolution"});
}

void FreeIfPacked(const c10::Storage& storage) {
  auto packed = PackedWeight::Covering(storage);
  if (!packed || dynamic_cast<const PackedWeight*>(SourceOf(storage)) != nullptr) return;
  const bool had_memory = SourceOf(storage) == nullptr;
  MakeAbsent(storage, std::move(packed));
  if (had_memory) ReleaseHostCache();
}

}  // namespace

PackedOriginals::PackedOriginals(const ObjectPtr& root) : root_(root) {
  ForEachTensor(c10::IValue(root), [&](const at::Tensor& tensor) {
    const bool is_large = IsPlainFloat(tensor) && tensor.storage().nbytes() >= kMinFreedBytes;
    if (!is_large && SourceOf(tensor.storage()) == nullptr) return;
    Original& original = originals_[tensor.storage().unsafeGetStorageImpl()];
    original.storage = tensor.storage();
    original.tensors.insert(tensor.unsafeGetTensorImpl());
  });
}

void PackedOriginals::RestoreOperands(Graph& graph) {
  for (auto& [address, original] : originals_) original.is_operand = false;
  for (Node* node : AllNodes(graph)) {
    if (node->kind() != prim::Constant || !node->output()->hasUses()) continue;
    const auto weight = ConstantTensor(node->output());
    if (weight && weight->dim() >= 2 && std::ranges::all_of(node->output()->uses(), IsWeightOfLayer)) continue;
    ForEachTensor(torch::jit::toIValue(node->output()).value_or(c10::IValue()), [&](const at::Tensor& tensor) {
      Restore(tensor);
      const auto found = originals_.find(tensor.storage().unsafeGetStorageImpl());
      if (found != originals_.end()) found->second.is_operand = true;
    });
  }
}

void PackedOriginals::Release(const at::Tensor& weight) {
  const auto found = originals_.find(weight.storage().unsafeGetStorageImpl());
  if (found != originals_.end() && !found->second.is_operand) FreeIfPacked(weight.storage());
}

void PackedOriginals::RestoreForGood(const c10::Storage& storage) {
  const auto packed = PackedWeight::Covering(storage);
  if (packed && packed->encoding().block > 0) codes_.push_back(packed);
  Restore(storage);
}

void PackedOriginals::KeepAll() {
  for (const auto& [address, original] : originals_) RestoreForGood(original.storage);
  originals_.clear();
}

void PackedOriginals::Keep(const c10::IValue& value) {
  const std::lock_guard lock(mutex_);
  ForEachTensor(value, [&](const at::Tensor& tensor) {
    const auto found = originals_.find(tensor.storage().unsafeGetStorageImpl());
    if (found == originals_.end()) return;
    RestoreForGood(tensor.storage());
    originals_.erase(found);
  });
}

// Keeps the weights that the graph still reads, or all weights if it uses a module in a way that cannot be followed.
void PackedOriginals::KeepWhatIsRead(Graph& graph) {
  for (Node* node : AllNodes(graph)) {
    // A tuple that has become a constant holds the module's own tensors.
    if (node->kind() == prim::Constant) Keep(torch::jit::toIValue(node->output()).value_or(c10::IValue()));
    const bool gets = node->kind() == prim::GetAttr && IsModule(node->input());
    const auto stored = gets ? StoredValue(node->output(), root_) : std::nullopt;
    if (stored && !IsModule(node->output())) Keep(*stored);
    const auto escapes = [](const torch::jit::Use& use) {
      return use.offset > 0 || !Is(use.user, {"GetAttr", "SetAttr"});
    };
    const auto leaks_module = [&](Value* input) {
      return IsModule(input) && std::ranges::any_of(input->uses(), escapes);
    };
    if ((gets && !stored) || std::ranges::any_of(node->inputs(), leaks_module)) return KeepAll();
  }
  if (std::ranges::any_of(graph.outputs(), IsModule)) KeepAll();
}

void PackedOriginals::Compile(const std::function<GraphPtr()>& compile) {
  const std::lock_guard lock(mutex_);
  KeepWhatIsRead(*compile());
  std::erase_if(originals_, [&](const auto& entry) {
    const auto& [storage, tensors, is_operand] = entry.second;
    // A kernel that still uses the storage holds another tensor over it, which raises the use count.
    const bool is_in_use = storage.use_count() != 1 + tensors.size();
    is_in_use ? RestoreForGood(storage) : FreeIfPacked(storage);
    return is_in_use;
  });
}

void PackedOriginals::FinishLoading() {
  const std::lock_guard lock(mutex_);
  for (const auto& [address, original] : originals_) {
    if (dynamic_cast<const PackedWeight*>(SourceOf(original.storage)) == nullptr) Restore(original.storage);
  }
  ReleaseHostCache();
}

}  // namespace ltn
