// The layouts of an operator's results for one request, which a shared run must reproduce for every request.
//
// The first time an operator meets a combination of argument layouts, it runs on the first request alone. PyTorch thus
// decides whether the layouts are valid, and what dtype, shape and strides the result has. Strides matter because they
// decide whether a later `view` fails, and whether a `reshape` shares memory.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "engine/lockstep/values/joined.h"

namespace ltn {

struct ResultLayout {
  at::DimVector sizes;
  at::DimVector strides;
  at::TensorOptions options;
  // If the operator returned one of its arguments unchanged, the index of that argument.
  std::optional<size_t> same_as;

  // Gives a rule's result this layout, copying if necessary. Throws if the result's size, dtype or device is wrong.
  // With `converts`, the result is always copied, and is converted to the layout's dtype and device.
  Stacked Apply(const at::Tensor& result, int64_t count, bool converts) const;
};

struct ResultLayouts {
  // Records the layouts from one request's arguments and results.
  ResultLayouts(c10::ArrayRef<c10::IValue> arguments, c10::ArrayRef<c10::IValue> results);

  std::vector<ResultLayout> each;
  int64_t bytes = 0;
  // A result shares memory with an argument, but is a different tensor.
  bool has_view = false;
  // The rule cannot handle arguments of these layouts, and is not tried on them again.
  std::atomic<bool> is_refused = false;
};

// One operator's result layouts, keyed by its arguments' layouts (see AppendLayoutKey).
class LayoutCache {
 public:
  std::shared_ptr<ResultLayouts> Find(const std::string& key) const;
  void Add(std::string key, std::shared_ptr<ResultLayouts> layouts);

 private:
  mutable std::mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<ResultLayouts>> known_;
};

}  // namespace ltn
