#include "bridge/handles.h"

#include <memory>
#include <utility>

namespace ltn {
namespace {

// Changes are summed before V8 hears of them. A step replaces a sequence's state by one of the same size, and reporting
// the allocation and the release separately would trigger needless collections.
thread_local int64_t unreported_bytes = 0;

struct Holder {
  std::shared_ptr<Resource> resource;
  int64_t bytes;

  void Release() {
    unreported_bytes -= std::exchange(bytes, 0);
    resource.reset();
  }
};

// The tag includes its own address, so that two copies of the addon in one process refuse each other's handles.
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
  const auto handle = Napi::External<Holder>::New(env, holder.get(), [](Napi::Env, Holder* collected) {
    collected->Release();
    delete collected;
  });
  holder.release();
  handle.TypeTag(&kHandleTag);
  unreported_bytes += bytes;
  return handle;
}

void ReportHeldMemory(Napi::Env env) {
  if (unreported_bytes != 0) Napi::MemoryManagement::AdjustExternalMemory(env, std::exchange(unreported_bytes, 0));
}

void ReleaseHandle(Napi::Value handle) { HolderOf(handle).Release(); }

std::shared_ptr<Resource> ResourceOf(Napi::Value handle) { return HolderOf(handle).resource; }

}  // namespace ltn
