// Tensor memory, to and from JavaScript.
#pragma once

#include <napi.h>

#include <memory>
#include <optional>

#include "engine/base/host_allocator.h"
#include "engine/base/resource.h"

namespace ltn {

// A typed array's bytes. JavaScript's memory cannot be pinned, so inputs are always copied.
std::shared_ptr<Resource> CopyFromJs(Napi::Value typed_array, c10::Device destination);

// The same without a copy, for work that ends before any JavaScript runs. Shared memory is copied all the same.
std::shared_ptr<Resource> BorrowFromJs(Napi::Value typed_array);

// While it lives, this thread's large tensors are made in new ArrayBuffers, which ExportBuffer then hands over as they
// are. The collector frees those even in a loop that never yields. `allocate` makes one, of any contents.
class ResultBuffers {
 public:
  explicit ResultBuffers(Napi::Function allocate);
  ~ResultBuffers();

 private:
  std::optional<ForeignMemory> memory_;
};

Napi::Value CopyToJs(Napi::Env env, const void* data, size_t length);

// An ArrayBuffer with a CPU tensor's bytes. A large one takes over the tensor's memory, if it `may_lend`.
Napi::Value ExportBuffer(Napi::Env env, std::shared_ptr<HeldTensor> tensor, bool may_lend);

// Detaches a buffer from ExportBuffer and frees its memory now.
void ReleaseBuffer(Napi::ArrayBuffer buffer);

}  // namespace ltn
