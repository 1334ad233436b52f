#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/base/torch.h"

namespace ltn {

// Values taken apart into their tensors, depth first, and all the rest. A captured graph serves one form of arguments.
struct CallForm {
  // Equal only where the nesting, the plain values, and the layouts and devices of the tensors are.
  std::string key;
  std::vector<at::Tensor> tensors;
};

// Nothing for values that hold anything else, such as an object or a sparse tensor.
std::optional<CallForm> FormOf(c10::ArrayRef<c10::IValue> values);

// New containers, with each tensor replaced in the same order.
c10::IValue MapTensors(const c10::IValue& value, const std::function<at::Tensor(const at::Tensor&)>& replace);

}  // namespace ltn
