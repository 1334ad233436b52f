#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/base/torch.h"

namespace ltn {

// Values split into their tensors, in depth-first order, and a key. A captured graph serves the calls of one key.
struct CallForm {
  // Encodes the nesting, the values that are not tensors, and the dtype, shape and kind of device of each tensor.
  std::string key;
  std::vector<at::Tensor> tensors;
};

// Returns nullopt if a value is of a kind that the key cannot encode, such as an object or a sparse tensor.
std::optional<CallForm> FormOf(c10::ArrayRef<c10::IValue> values);

// Copies the containers and replaces each tensor, in the order of CallForm::tensors.
c10::IValue MapTensors(const c10::IValue& value, const std::function<at::Tensor(const at::Tensor&)>& replace);

}  // namespace ltn
