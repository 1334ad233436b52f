// The two ways in which the tensors of several requests become one tensor.
#pragma once

#include <optional>
#include <vector>

#include "engine/base/torch.h"

namespace ltn {

using Tensors = c10::ArrayRef<at::Tensor>;

// Whether a tensor is plain strided memory with at least one element. No other tensor is ever joined.
bool IsOrdinary(const at::Tensor& tensor);

// Whether two ordinary tensors have the same device, dtype, sizes and strides.
bool HaveSameLayout(const at::Tensor& one, const at::Tensor& other);

// Tensors of one layout that lie in one storage, `step` elements apart.
struct Stacked {
  // The first request's own tensor.
  at::Tensor first;
  int64_t step;

  // Each entry on axis 0 of `whole` is one request's tensor.
  static Stacked Of(const at::Tensor& whole);
  // Room for `count` tensors with these sizes and strides.
  static Stacked Allocate(int64_t count, at::IntArrayRef sizes, at::IntArrayRef strides, at::TensorOptions options);

  at::Tensor At(int64_t index) const;
  // All of them as one view, with the requests on a new axis 0.
  at::Tensor Whole(int64_t count) const;
};

// These two take ordinary tensors of one layout. The first finds a stack only where they already lie evenly spaced.
std::optional<Stacked> ViewAsStack(Tensors tensors);
Stacked CopyToStack(Tensors tensors);

// Whether a tensor's rows are evenly spaced and in row-major order. The last axis may be a slice, or be broadcast.
bool HasEvenRows(const at::Tensor& tensor);

// These two lay ordinary tensors of any shapes end to end. With `as_rows` they give a matrix, whose columns are the
// last axis that all the tensors share, and otherwise a vector. The first is undefined unless they already lie that
// way.
at::Tensor ViewAsPack(Tensors tensors, bool as_rows);
at::Tensor CopyToPack(Tensors tensors, bool as_rows);

// A row-major view of a contiguous tensor's elements, from the one at `start`.
at::Tensor PartOfPack(const at::Tensor& pack, int64_t start, at::IntArrayRef sizes);

}  // namespace ltn
