#pragma once

#include <array>

#include "engine/base/torch.h"

namespace ltn {

// The rows of a tensor of up to four axes, broadcast to four. It does not keep the tensor alive.
template <class Element>
class StridedRows {
 public:
  StridedRows() = default;
  explicit StridedRows(const at::Tensor& tensor) : data_(const_cast<Element*>(tensor.const_data_ptr<Element>())) {
    for (int64_t axis = 0; axis + 1 < tensor.dim(); ++axis) {
      strides_[axis + 4 - tensor.dim()] = tensor.size(axis) == 1 ? 0 : tensor.stride(axis);
    }
  }

  // Returns null if the object was default-constructed.
  Element* At(int64_t batch, int64_t head, int64_t row) const {
    return data_ + batch * strides_[0] + head * strides_[1] + row * strides_[2];
  }
  int64_t stride() const { return strides_[2]; }

 private:
  Element* data_ = nullptr;
  std::array<int64_t, 3> strides_{};
};

}  // namespace ltn
