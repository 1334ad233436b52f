// Tensor memory, to and from JavaScript.
#pragma once

#include <napi.h>

#include <memory>

#include "engine/base/resource.h"

namespace ltn {

// A typed array's bytes. JavaScript's memory cannot be pinned, so inputs are always copied.
std::shared_ptr<Resource> CopyFromJs(Napi::Value typed_array);

Napi::Value CopyToJs(Napi::Env env, const void* data, size_t length);

// An ArrayBuffer with a CPU tensor's bytes. A large one takes over the tensor's memory, if `event_loop_runs`:
// finalizers wait for the event loop, so a synchronous loop would never free it.
Napi::Value ExportBuffer(Napi::Env env, std::shared_ptr<HeldTensor> tensor, bool event_loop_runs);

// Detaches a buffer from ExportBuffer and frees its memory now.
void ReleaseBuffer(Napi::ArrayBuffer buffer);

}  // namespace ltn
