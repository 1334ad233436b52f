// The operators in the archives that torchao and PT2E quantize. PyTorch defines them only in Python.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/ir/graphs.h"

namespace ltn {

// The mapping value = (code - zero) * scale, with a scale and a zero for each block of a tensor.
struct AffineMapping {
  // The block's size along each axis.
  std::vector<int64_t> block;
  // Each has one element for each block, in row-major order. `zero` may be undefined.
  at::Tensor scale;
  at::Tensor zero;
  // The dtype of the operator's result.
  at::ScalarType dtype;
};

// Our implementation of a `torchao::` or `quantized_decomposed::` operator, or null if there is none.
const torch::jit::Operator* FindQuantizationOperator(const std::string& name, const std::string& overload);

bool Dequantizes(const Node* node);

// The mapping that a dequantizing node applies to these inputs. It reads no tensor's elements.
AffineMapping MappingOf(const Node* node, c10::ArrayRef<c10::IValue> inputs);

}  // namespace ltn
