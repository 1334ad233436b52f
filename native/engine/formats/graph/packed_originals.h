// Packed weights would be a second copy of most of a model. So where nothing else reads an attribute's memory, that is
// freed, and filled again from the panels if something comes to need it.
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

  // Runs `compile` with every weight in its place. It returns the graph that is to run from now on.
  void Compile(const std::function<GraphPtr()>& compile);

  // Puts the weights in this value back for good.
  void Keep(const c10::IValue& value);

 private:
  struct Original {
    c10::Storage storage;
    // The module's tensors over it.
    std::set<const c10::TensorImpl*> tensors;
    // Set while it is freed.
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
