// What an operator gives one request, which is what a shared run of it must give each.
//
// Before an operator first runs on stacked arguments of some layouts, it runs on the first request's alone. So PyTorch
// itself decides whether those layouts are valid, and what dtype, shape and strides the result has. Strides matter
// because they decide whether a later `view` fails, and whether a `reshape` shares memory.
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
  // The position of the argument that the operator returned as it was, if it did.
  std::optional<size_t> same_as;

  // Gives a rule's result this layout, by a copy if need be. Throws for one that cannot be these requests' results.
  // With `converts`, the result is always a copy, and may have another dtype or device.
  Stacked Impose(const at::Tensor& result, int64_t count, bool converts) const;
};

struct ResultLayouts {
  // From one request's arguments and results.
  ResultLayouts(c10::ArrayRef<c10::IValue> arguments, c10::ArrayRef<c10::IValue> results);

  std::vector<ResultLayout> each;
  int64_t bytes = 0;
  // Some result shares memory with an argument, without being that argument.
  bool has_view = false;
  // The rule does not take arguments of these layouts, so it is not asked again.
  std::atomic<bool> is_refused = false;
};

// One operator's layouts, by the form of its arguments.
class LayoutCache {
 public:
  std::shared_ptr<ResultLayouts> Find(const std::string& form) const;
  void Add(std::string form, std::shared_ptr<ResultLayouts> layouts);

 private:
  mutable std::mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<ResultLayouts>> known_;
};

}  // namespace ltn
