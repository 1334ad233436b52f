#include "bridge/handles.h"

#include <memory>
#include <utility>

namespace ltn {
namespace {

struct Holder {
  std::shared_ptr<Resource> resource;
  int64_t reported_bytes;

  void Release(napi_env env) {
    int64_t total = 0;
    napi_adjust_external_memory(env, -std::exchange(reported_bytes, 0), &total);
    resource.reset();
  }
};

// Its own address is part of it, so that two copies of the addon in one process refuse each other's handles.
const napi_type_tag kHandleTag{0x6c69'6274'6f72'6368, reinterpret_cast<uintptr_t>(&kHandleTag)};

Holder& HolderOf(Napi::Value handle) {
  if (!handle.IsExternal() || !handle.As<Napi::External<Holder>>().CheckTypeTag(&kHandleTag)) {
    throw Failure(code::kArgument, "This object was not made by this copy of libtorch-node.");
  }
  return *handle.As<Napi::External<Holder>>().Data();
}

}  // namespace

Napi::Value Wrap(Napi::Env env, std::shared_ptr<Resource> resource) {
  const int64_t bytes = resource->Bytes();
  auto holder = std::make_unique<Holder>(Holder{std::move(resource), bytes});
  const auto handle = Napi::External<Holder>::New(env, holder.get(), [](Napi::Env env, Holder* collected) {
    collected->Release(env);
    delete collected;
  });
  holder.release();
  handle.TypeTag(&kHandleTag);
  // The collector sees only a small object, and would otherwise be in no hurry.
  Napi::MemoryManagement::AdjustExternalMemory(env, bytes);
  return handle;
}

void ReleaseHandle(Napi::Value handle) { HolderOf(handle).Release(handle.Env()); }

std::shared_ptr<Resource> ResourceOf(Napi::Value handle) { return HolderOf(handle).resource; }

}  // namespace ltn
