// Moves tensor memory between JavaScript and the engine.
#pragma once

#include <napi.h>

#include <memory>
#include <optional>

#include "engine/base/host_allocator.h"
#include "engine/base/resource.h"

namespace ltn {

// Copies a typed array's bytes. JavaScript may change or detach the array while an asynchronous call runs.
std::shared_ptr<Resource> CopyFromJs(Napi::Value typed_array, c10::Device destination);

// Wraps a typed array's bytes without a copy, for work that ends before any JavaScript runs. An array over a
// SharedArrayBuffer is still copied, because another thread could change it.
std::shared_ptr<Resource> BorrowFromJs(Napi::Value typed_array);

// While a ResultBuffers exists, this thread allocates large tensors inside new ArrayBuffers, which ExportBuffer returns
// without a copy. V8 frees such buffers even in a loop that never yields. `allocate` makes one, and need not zero it.
class ResultBuffers {
 public:
  explicit ResultBuffers(Napi::Function allocate);
  ~ResultBuffers();

 private:
  std::optional<ForeignMemory> memory_;
};

Napi::Value CopyToJs(Napi::Env env, const void* data, size_t length);

// An ArrayBuffer with a CPU tensor's bytes. With `zero_copy`, a large one is an external buffer over the tensor.
Napi::Value ExportBuffer(Napi::Env env, std::shared_ptr<HeldTensor> tensor, bool zero_copy);

// Detaches a buffer from ExportBuffer and frees its memory now.
void ReleaseBuffer(Napi::ArrayBuffer buffer);

}  // namespace ltn
