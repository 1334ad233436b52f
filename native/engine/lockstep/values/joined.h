// Stacks and packs: the two ways to join the tensors of several requests into one tensor.
#pragma once

#include <optional>
#include <vector>

#include "engine/base/torch.h"

namespace ltn {

using Tensors = c10::ArrayRef<at::Tensor>;

// Whether a tensor is plain strided memory with at least one element. Only such tensors are joined.
bool IsOrdinary(const at::Tensor& tensor);

// Whether two ordinary tensors have the same device, dtype, sizes and strides.
bool HaveSameLayout(const at::Tensor& one, const at::Tensor& other);

// Tensors of one layout that lie in one storage, `step` elements apart.
struct Stacked {
  // The first request's tensor.
  at::Tensor first;
  int64_t step;

  // Each entry on axis 0 of `whole` is one request's tensor.
  static Stacked Of(const at::Tensor& whole);
  // Allocates `count` uninitialized tensors with these sizes and strides.
  static Stacked Allocate(int64_t count, at::IntArrayRef sizes, at::IntArrayRef strides, at::TensorOptions options);

  at::Tensor At(int64_t index) const;
  // One view of all the tensors, with the requests on a new axis 0.
  at::Tensor Whole(int64_t count) const;
};

// Both take ordinary tensors of one layout. ViewAsStack succeeds only if they are evenly spaced in one storage.
std::optional<Stacked> ViewAsStack(Tensors tensors);
Stacked CopyToStack(Tensors tensors);

// Whether a tensor's rows are evenly spaced and in row-major order. The last axis may be a slice, or be broadcast.
bool HasEvenRows(const at::Tensor& tensor);

// Both concatenate ordinary tensors of any shapes. The result is a vector, or with `as_rows` a matrix whose columns are
// the tensors' common last axis. ViewAsPack returns an undefined tensor unless the tensors are already adjacent in one
// storage.
at::Tensor ViewAsPack(Tensors tensors, bool as_rows);
at::Tensor CopyToPack(Tensors tensors, bool as_rows);

// A row-major view into a contiguous tensor, starting at element `start`.
at::Tensor PartOfPack(const at::Tensor& pack, int64_t start, at::IntArrayRef sizes);

}  // namespace ltn
