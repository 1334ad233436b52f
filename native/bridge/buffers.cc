#include "bridge/buffers.h"

#include <ATen/EmptyTensor.h>

#include <cstring>
#include <memory>
#include <string>
#include <unordered_map>
#include <utility>

#include "engine/base/failure.h"
#include "engine/devices/pinned.h"

namespace ltn {
namespace {

// Below this size, copying costs the event loop less than a finalizer does.
constexpr size_t kMinExternalBytes = 1 << 20;

using BufferOwner = std::shared_ptr<HeldTensor>;

// The owner of each external buffer, by address. Finalizers run on the thread that made the buffer.
thread_local std::unordered_map<void*, BufferOwner*> external_buffers;

// The buffers that ResultBuffers allocated, by address. Each stays referenced for as long as LibTorch uses it.
thread_local std::unordered_map<void*, napi_ref> result_buffers;
thread_local napi_env result_env = nullptr;

void FinalizeExternal(napi_env, void* data, void* hint) {
  auto* owner = static_cast<BufferOwner*>(hint);
  // After ReleaseBuffer, the address may already belong to a newer buffer.
  if (*owner) external_buffers.erase(data);
  delete owner;
}

[[noreturn]] void ThrowTooLarge(size_t length) {
  throw Failure(code::kOutOfMemory, "Node cannot hold a result of " + std::to_string(length) + " bytes.");
}

}  // namespace

std::shared_ptr<Resource> CopyFromJs(Napi::Value typed_array, c10::Device destination) {
  // This calls Node-API directly, because Napi::TypedArray::ArrayBuffer() refuses a SharedArrayBuffer.
  void* data = nullptr;
  napi_get_typedarray_info(typed_array.Env(), typed_array, nullptr, nullptr, &data, nullptr, nullptr);
  const size_t length = typed_array.As<Napi::TypedArray>().ByteLength();
  at::Tensor copy = destination.is_cpu() ? at::Tensor() : TakeSpareStaging(destination, length);
  if (!copy.defined()) copy = at::detail::empty_cpu({static_cast<int64_t>(length)}, at::kByte);
  if (length > 0) std::memcpy(copy.mutable_data_ptr(), data, length);
  return std::make_shared<HeldTensor>(std::move(copy));
}

std::shared_ptr<Resource> BorrowFromJs(Napi::Value typed_array) {
  void* data = nullptr;
  napi_value buffer = nullptr;
  napi_get_typedarray_info(typed_array.Env(), typed_array, nullptr, nullptr, &data, &buffer, nullptr);
  if (!Napi::Value(typed_array.Env(), buffer).IsArrayBuffer()) return CopyFromJs(typed_array, c10::kCPU);
  const auto length = static_cast<int64_t>(typed_array.As<Napi::TypedArray>().ByteLength());
  return std::make_shared<HeldTensor>(at::from_blob(data, {length}, at::kByte));
}

ResultBuffers::ResultBuffers(Napi::Function allocate) {
  // References that another load of the addon made on this thread are not valid in this environment.
  const napi_env env = allocate.Env();
  if (std::exchange(result_env, env) != env) result_buffers.clear();
  memory_.emplace([allocate](size_t bytes) -> void* {
    try {
      auto buffer = allocate.Call({Napi::Number::New(allocate.Env(), bytes)}).As<Napi::ArrayBuffer>();
      napi_create_reference(allocate.Env(), buffer, 1, &result_buffers[buffer.Data()]);
      return buffer.Data();
    } catch (const Napi::Error&) {
      return nullptr;
    }
  });
}

ResultBuffers::~ResultBuffers() {
  std::erase_if(result_buffers, [](const auto& entry) {
    return !ForeignMemory::IsInUse(entry.first) && napi_delete_reference(result_env, entry.second) == napi_ok;
  });
}

Napi::Value CopyToJs(Napi::Env env, const void* data, size_t length) {
  // Node-API ends the process when an allocation fails. Large buffers use the JavaScript constructor, which throws.
  Napi::Value buffer;
  try {
    buffer = length < kMinExternalBytes
                 ? Napi::ArrayBuffer::New(env, length)
                 : env.Global().Get("ArrayBuffer").As<Napi::Function>().New({Napi::Number::New(env, length)});
  } catch (const Napi::Error&) {
    ThrowTooLarge(length);
  }
  auto bytes = buffer.As<Napi::ArrayBuffer>();
  if (bytes.ByteLength() != length) ThrowTooLarge(length);
  AskForHugePages(bytes.Data(), length);
  std::memcpy(bytes.Data(), data, length);
  return buffer;
}

Napi::Value ExportBuffer(Napi::Env env, std::shared_ptr<HeldTensor> held, bool zero_copy) {
  void* data = held->tensor.mutable_data_ptr();
  const size_t length = held->tensor.nbytes();
  if (const auto own = result_buffers.find(data); own != result_buffers.end() && result_env == napi_env{env}) {
    napi_value buffer = nullptr;
    napi_get_reference_value(env, own->second, &buffer);
    if (Napi::ArrayBuffer(env, buffer).ByteLength() == length) return {env, buffer};
  }
  // Node 20 makes an external buffer by way of a Buffer, which cannot be longer than this.
  constexpr size_t kMaxExternalBytes = 0xffff'ffff;
  if (zero_copy && length >= kMinExternalBytes && length <= kMaxExternalBytes) {
    auto* owner = new BufferOwner(held);
    napi_value buffer = nullptr;
    const napi_status status = napi_create_external_arraybuffer(env, data, length, FinalizeExternal, owner, &buffer);
    if (status == napi_ok) {
      external_buffers[data] = owner;
      return {env, buffer};
    }
    // Electron refuses external buffers. After other failures Node may already have called the finalizer.
    if (status == napi_no_external_buffers_allowed) delete owner;
  }
  return CopyToJs(env, data, length);
}

void ReleaseBuffer(Napi::ArrayBuffer buffer) {
  const auto owner = external_buffers.find(buffer.Data());
  if (owner == external_buffers.end()) return;
  // Take the tensor first, because detaching may run the finalizer.
  const BufferOwner taken = std::move(*owner->second);
  external_buffers.erase(owner);
  buffer.Detach();
}

}  // namespace ltn
