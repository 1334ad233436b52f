#pragma once

#include <napi.h>

#include <memory>

#include "engine/base/failure.h"
#include "engine/base/resource.h"

namespace ltn {

// A JavaScript value that keeps a resource alive until it is collected or released.
Napi::Value Wrap(Napi::Env env, std::shared_ptr<Resource> resource);

void ReleaseHandle(Napi::Value handle);

// Reports to V8 how the native memory behind handles has changed. Otherwise the garbage collector sees only small
// objects and rarely runs. Every operation calls this first.
void ReportHeldMemory(Napi::Env env);

// Returns null for a released handle. Throws for anything but a handle of this addon.
std::shared_ptr<Resource> ResourceOf(Napi::Value handle);

template <class Kind>
std::shared_ptr<Kind> Unwrap(Napi::Value handle) {
  auto resource = std::dynamic_pointer_cast<Kind>(ResourceOf(handle));
  if (!resource) throw Failure(code::kDisposed, "This object was disposed.");
  return resource;
}

}  // namespace ltn
