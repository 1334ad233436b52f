// Packing weights would double most of a model's memory. So the original of a packed weight is made absent if nothing
// else reads it, and is restored from the packed panels when something needs it again. After `quantize`, that gives
// the rounded weight.
#pragma once

#include <mutex>
#include <set>
#include <unordered_map>

#include "engine/ir/module_tree.h"

namespace ltn {

class PackedOriginals {
 public:
  // Call it before any method runs. The module's weights may be absent already, as an archive's are.
  explicit PackedOriginals(const ObjectPtr& root);

  // Runs `compile`. Then it restores the weights that the graph which `compile` returns reads, and frees the others.
  void Compile(const std::function<GraphPtr()>& compile);

  // During Compile: restores each constant that the graph uses other than as the weight of a layer. Only the passes
  // that pack layers must then expect an absent constant.
  void RestoreOperands(Graph& graph);

  // During Compile, after RestoreOperands: frees a weight that has just been packed, unless it is also an operand.
  void Release(const at::Tensor& weight);

  // Restores the weights in this value, and never frees them again.
  void Keep(const c10::IValue& value);

  // Restores the weights that are absent but not packed, so that the model no longer depends on its file.
  void FinishLoading();

 private:
  struct Original {
    c10::Storage storage;
    // The module's tensors that use this storage.
    std::set<const c10::TensorImpl*> tensors;
    bool is_operand = false;
  };

  void KeepWhatIsRead(Graph& graph);
  void KeepAll();

  const ObjectPtr root_;
  std::recursive_mutex mutex_;
  // The weights that no running method can be reading.
  std::unordered_map<const c10::StorageImpl*, Original> originals_;
};

}  // namespace ltn
