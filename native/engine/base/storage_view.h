#pragma once

#include "engine/base/torch.h"

namespace ltn {

// A tensor over another tensor's storage. Not every device implements `set_`. The caller must check the bounds.
inline at::Tensor ViewOfStorage(const at::Tensor& other, at::ScalarType dtype, at::IntArrayRef sizes,
                                at::IntArrayRef strides, int64_t offset) {
  auto tensor = at::detail::make_tensor<c10::TensorImpl>(c10::Storage(other.storage()), other.key_set(),
                                                         c10::scalarTypeToTypeMeta(dtype));
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(sizes, strides, offset);
  return tensor;
}

}  // namespace ltn
