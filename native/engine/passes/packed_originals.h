// Packing weights would double most of a model's memory. So the original of a packed weight is made absent if nothing
// else reads it, and is restored from the packed panels when something needs it again. After `quantize`, that gives
// the rounded weight.
#pragma once

#include <memory>
#include <mutex>
#include <set>
#include <unordered_map>
#include <vector>

#include "engine/ir/module_tree.h"
#include "engine/kernels/gemm/packed_weight.h"

namespace ltn {

class PackedOriginals {
 public:
  // Call it before any method runs. The module's weights may be absent already, as an archive's are.
  explicit PackedOriginals(const ObjectPtr& root);

  // Runs `compile`. Then it restores the weights that the resulting graph or a kernel reads, and frees those of the
  // others that are packed.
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
  void RestoreForGood(const c10::Storage& storage);

  const ObjectPtr root_;
  std::recursive_mutex mutex_;
  // The weights that no running method can be reading.
  std::unordered_map<const c10::StorageImpl*, Original> originals_;
  // The quantized forms of restored weights. A method that is compiled again must find them, because rounding a rounded
  // weight gives other codes.
  std::vector<std::shared_ptr<const PackedWeight>> codes_;
};

}  // namespace ltn
