// Packing weights would double most of a model's memory. So the original of a packed weight is freed if nothing else
// reads it, and is restored from the packed panels when something needs it again.
#pragma once

#include <memory>
#include <mutex>
#include <set>
#include <unordered_map>

#include "engine/ir/module_tree.h"
#include "engine/kernels/gemm/panels.h"

namespace ltn {

class PackedOriginals {
 public:
  // Call it before any method runs.
  explicit PackedOriginals(const ObjectPtr& root);

  // Restores every weight, runs `compile`, and frees the originals that the graph which it returns does not read.
  void Compile(const std::function<GraphPtr()>& compile);

  // Restores the weights in this value, and never frees them again.
  void Keep(const c10::IValue& value);

 private:
  struct Original {
    c10::Storage storage;
    // The module's tensors that use this storage.
    std::set<const c10::TensorImpl*> tensors;
    // The packed copy to restore from. It is set only while the storage is freed.
    std::shared_ptr<const PackedWeight> packed;
  };

  static void Restore(Original& original);
  void KeepWhatIsRead(Graph& graph);
  void FreeUnused();

  const ObjectPtr root_;
  std::recursive_mutex mutex_;
  std::unordered_map<const c10::StorageImpl*, Original> originals_;
};

}  // namespace ltn
