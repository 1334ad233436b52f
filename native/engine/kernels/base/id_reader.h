#pragma once

#include "engine/kernels/base/kernel_choice.h"

namespace ltn {

// Reads a tensor of ids of any layout, in a task. Each id is checked then, since a planned call gets new ones.
class IdReader {
 public:
  static bool Takes(const at::Tensor& ids) {
    return IsPlain(ids) && (ids.scalar_type() == at::kLong || ids.scalar_type() == at::kInt);
  }

  IdReader(const at::Tensor& ids, int64_t rows)
      : data_(ids.const_data_ptr()), is_long_(ids.scalar_type() == at::kLong), rows_(rows) {
    if (!ids.is_contiguous()) sizes_ = at::DimVector(ids.sizes()), strides_ = at::DimVector(ids.strides());
  }

  // The id at this position in row-major order.
  int64_t operator[](int64_t position) const {
    int64_t offset = sizes_.empty() ? position : 0;
    for (size_t axis = sizes_.size(); axis-- > 0; position /= sizes_[axis])
      offset += position % sizes_[axis] * strides_[axis];
    const int64_t id =
        is_long_ ? static_cast<const int64_t*>(data_)[offset] : static_cast<const int32_t*>(data_)[offset];
    TORCH_CHECK_INDEX(id >= 0 && id < rows_, "index out of range in self");
    return id;
  }

 private:
  const void* data_;
  bool is_long_;
  int64_t rows_;
  // Empty for contiguous ids.
  at::DimVector sizes_;
  at::DimVector strides_;
};

}  // namespace ltn
