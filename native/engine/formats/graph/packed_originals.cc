#include "engine/formats/graph/packed_originals.h"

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

}  // namespace

PackedOriginals::PackedOriginals(const ObjectPtr& root) : root_(root) {
  ForEachTensor(c10::IValue(root), [&](const at::Tensor& tensor) {
    if (!IsPlainFloat(tensor) || tensor.storage().nbytes() < kMinFreedBytes) return;
    Original& original = originals_[tensor.storage().unsafeGetStorageImpl()];
    original.storage = tensor.storage();
    original.tensors.insert(tensor.unsafeGetTensorImpl());
  });
}

void PackedOriginals::Restore(Original& original) {
  if (!original.packed) return;
  const c10::InferenceMode outside(false);
  const at::NoGradGuard no_grad;
  original.storage.set_data_ptr_noswap(c10::GetAllocator(c10::kCPU)->allocate(original.storage.nbytes()));
  original.packed->Restore();
  original.packed.reset();
}

void PackedOriginals::Keep(const c10::IValue& value) {
  const std::lock_guard lock(mutex_);
  ForEachTensor(value, [&](const at::Tensor& tensor) {
    const auto found = originals_.find(tensor.storage().unsafeGetStorageImpl());
    if (found == originals_.end()) return;
    Restore(found->second);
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
    if ((gets && !stored) || std::ranges::any_of(node->inputs(), leaks_module)) return originals_.clear();
  }
  if (std::ranges::any_of(graph.outputs(), IsModule)) originals_.clear();
}

// Frees each storage that only the module and its packed copies refer to. A graph constant or a layer that still uses
// the storage holds another tensor over it, which raises the use count.
void PackedOriginals::FreeUnused() {
  bool has_freed = false;
  for (auto& [address, original] : originals_) {
    const auto packings = PackedWeight::MadeFrom(original.storage);
    const auto whole = std::ranges::find_if(packings, &PackedWeight::IsWholeStorage);
    if (whole == packings.end() || original.storage.use_count() != 1 + original.tensors.size() + packings.size())
      continue;
    original.packed = *whole;
    original.storage.set_data_ptr_noswap(c10::DataPtr(nullptr, c10::kCPU));
    has_freed = true;
  }
  if (has_freed) ReleaseHostCache();
}

void PackedOriginals::Compile(const std::function<GraphPtr()>& compile) {
  const std::lock_guard lock(mutex_);
  for (auto& [address, original] : originals_) Restore(original);
  KeepWhatIsRead(*compile());
  FreeUnused();
}

}  // namespace ltn
