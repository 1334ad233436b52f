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
constexpr size_t kMinLentBytes = 1 << 20;

using Loan = std::shared_ptr<HeldTensor>;

// By address. Finalizers run on the JavaScript thread that made the buffer.
thread_local std::unordered_map<void*, Loan*> loans;

// The buffers of ResultBuffers, by address. One stays here for as long as LibTorch holds it.
thread_local std::unordered_map<void*, napi_ref> result_buffers;
thread_local napi_env result_env = nullptr;

void EndLoan(napi_env, void* data, void* hint) {
  auto* loan = static_cast<Loan*>(hint);
  // After a release, the address may already belong to a newer loan.
  if (*loan) loans.erase(data);
  delete loan;
}

[[noreturn]] void ThrowTooLarge(size_t length) {
  throw Failure(code::kOutOfMemory, "Node cannot hold a result of " + std::to_string(length) + " bytes.");
}

}  // namespace

std::shared_ptr<Resource> CopyFromJs(Napi::Value typed_array, c10::Device destination) {
  // Asked of Node-API directly, because Napi::TypedArray::ArrayBuffer() refuses shared memory.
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
  // Another load of the addon on this thread has references that this one may not touch.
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
  // Node-API's own allocation ends the process when it fails; the constructor throws.
  Napi::Value buffer;
  try {
    buffer = length < kMinLentBytes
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

Napi::Value ExportBuffer(Napi::Env env, std::shared_ptr<HeldTensor> held, bool may_lend) {
  void* data = held->tensor.mutable_data_ptr();
  const size_t length = held->tensor.nbytes();
  if (const auto own = result_buffers.find(data); own != result_buffers.end() && result_env == napi_env{env}) {
    napi_value buffer = nullptr;
    napi_get_reference_value(env, own->second, &buffer);
    if (Napi::ArrayBuffer(env, buffer).ByteLength() == length) return {env, buffer};
  }
  // Node 20 makes an external buffer by way of a Buffer, which cannot be longer than this.
  constexpr size_t kMaxLentBytes = 0xffff'ffff;
  if (may_lend && length >= kMinLentBytes && length <= kMaxLentBytes) {
    auto* loan = new Loan(held);
    napi_value buffer = nullptr;
    const napi_status status = napi_create_external_arraybuffer(env, data, length, EndLoan, loan, &buffer);
    if (status == napi_ok) {
      loans[data] = loan;
      return {env, buffer};
    }
    // Electron refuses external buffers. After other failures Node may already have called the finalizer.
    if (status == napi_no_external_buffers_allowed) delete loan;
  }
  return CopyToJs(env, data, length);
}

void ReleaseBuffer(Napi::ArrayBuffer buffer) {
  const auto loan = loans.find(buffer.Data());
  if (loan == loans.end()) return;
  // Taken first, because detaching may run the finalizer.
  const Loan taken = std::move(*loan->second);
  loans.erase(loan);
  buffer.Detach();
}

}  // namespace ltn
