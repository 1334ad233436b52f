#include <ATen/EmptyTensor.h>
#include <ATen/core/Tensor.h>
#include <ATen/native/CPUFallback.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/convolution.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/view_native.h>
#include <c10/core/DeviceGuard.h>
#include <c10/util/ScopeExit.h>
#include <torch/library.h>

#include <cstring>
#include <optional>
#include <utility>

#include "test/gpu/stand-in/stand_in_device.h"

namespace stand_in {
namespace {

using at::IntArrayRef;
using at::Tensor;
using std::optional;

constexpr c10::DispatchKeySet kKeys(c10::DispatchKey::PrivateUse1);

// The fallback's copies stand for a kernel's reads and writes, so they neither count nor synchronise.
thread_local bool in_kernel = false;

Tensor Empty(IntArrayRef sizes, optional<at::ScalarType> dtype, optional<at::Layout>, optional<at::Device> device,
             optional<bool>, optional<at::MemoryFormat> format) {
  const c10::OptionalDeviceGuard guard(device);
  return at::detail::empty_generic(sizes, DeviceAllocator(), kKeys, c10::dtype_or_default(dtype), format);
}

Tensor EmptyStrided(IntArrayRef sizes, IntArrayRef strides, optional<at::ScalarType> dtype, optional<at::Layout>,
                    optional<at::Device> device, optional<bool>) {
  const c10::OptionalDeviceGuard guard(device);
  return at::detail::empty_strided_generic(sizes, strides, DeviceAllocator(), kKeys, c10::dtype_or_default(dtype));
}

const Tensor& Resize(const Tensor& self, IntArrayRef sizes, optional<at::MemoryFormat>) {
  if (self.sizes() == sizes) return self;
  self.unsafeGetTensorImpl()->set_sizes_contiguous(sizes);
  const c10::Storage& storage = self.storage();
  const size_t needed = self.nbytes() + self.storage_offset() * self.itemsize();
  if (needed <= storage.nbytes()) return self;
  const c10::DeviceGuard guard(self.device());
  c10::DataPtr larger = DeviceAllocator()->allocate(needed);
  if (storage.nbytes() > 0) std::memcpy(larger.get(), storage.data(), storage.nbytes());
  storage.set_data_ptr_noswap(std::move(larger));
  storage.set_nbytes(needed);
  return self;
}

Tensor SeenFromHost(const Tensor& tensor) {
  if (tensor.is_cpu()) return tensor;
  return at::from_blob(tensor.data_ptr(), tensor.sizes(), tensor.strides(), tensor.options().device(at::kCPU));
}

Tensor CopyFrom(const Tensor& from, const Tensor& to, bool non_blocking) {
  if (to.numel() == 0) return to;
  if (!from.is_cpu()) CheckRead(from.storage());
  if (!to.is_cpu()) NoteWrite(to.storage());
  if (!in_kernel && from.is_cpu() != to.is_cpu()) {
    const at::Device device = (to.is_cpu() ? from : to).device();
    Count(to.is_cpu() ? "downloads" : "uploads");
    CountStream(device);
    if (!non_blocking || !UsePinned((to.is_cpu() ? to : from).const_data_ptr(), device)) {
      Count("blockingCopies");
      Synchronise(device);
    } else if (to.is_cpu()) {
      std::memset(to.data_ptr(), 0xff, to.nbytes());
      WhenSynchronised(device, [to, snapshot = SeenFromHost(from).clone()] { to.copy_(snapshot); });
      return to;
    }
  }
  SeenFromHost(to).copy_(SeenFromHost(from));
  return to;
}

Tensor CopyFromAndResize(const Tensor& from, const Tensor& to) {
  return CopyFrom(from, Resize(to, from.sizes(), std::nullopt), false);
}

// What embedding() comes down to. A bad index is not reported here, but by every later synchronisation.
Tensor IndexSelect(const Tensor& self, int64_t axis, const Tensor& index) {
  TORCH_CHECK(self.device() == index.device(), "Expected all tensors to be on the same device, but found ",
              self.device(), " and ", index.device());
  CheckRead(self.storage());
  CheckRead(index.storage());
  const Tensor allowed = SeenFromHost(index).clamp(0, self.size(axis) - 1);
  if (!allowed.equal(SeenFromHost(index))) Break(self.device());
  const bool outer = std::exchange(in_kernel, true);
  const auto leave = c10::make_scope_exit([&] { in_kernel = outer; });
  return SeenFromHost(self).index_select(axis, allowed).to(self.device());
}

// LibTorch leaves convolutions to each device. It has no half-precision kernel for every CPU, so this one widens.
Tensor Convolve(const Tensor& input, const Tensor& weight, const optional<Tensor>& bias, IntArrayRef stride,
                IntArrayRef padding, IntArrayRef dilation, bool transposed, IntArrayRef output_padding,
                int64_t groups) {
  const bool outer = std::exchange(in_kernel, true);
  const auto leave = c10::make_scope_exit([&] { in_kernel = outer; });
  const auto wide = [](const Tensor& tensor) {
    return tensor.defined() ? tensor.cpu().to(at::kFloat).contiguous() : tensor;
  };
  const Tensor result = at::convolution(wide(input), wide(weight), wide(bias.value_or(Tensor())), stride, padding,
                                        dilation, transposed, output_padding, groups);
  // As cuDNN lays it out.
  const bool channels_last = input.suggest_memory_format() == at::MemoryFormat::ChannelsLast ||
                             weight.suggest_memory_format() == at::MemoryFormat::ChannelsLast;
  return result.to(input.options(), false, true,
                   channels_last ? at::MemoryFormat::ChannelsLast : at::MemoryFormat::Contiguous);
}

void Fallback(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  optional<at::Device> common;
  for (const c10::IValue& argument : torch::jit::last(*stack, op.schema().arguments().size())) {
    argument.visit([&](const c10::IValue& part) {
      if (!part.isTensor() || !part.toTensor().defined()) return false;
      const Tensor& tensor = part.toTensor();
      if (tensor.is_cpu() && tensor.dim() == 0) return false;
      if (!common) common = tensor.device();
      TORCH_CHECK(*common == tensor.device(), "Expected all tensors to be on the same device, but found ", *common,
                  " and ", tensor.device());
      return false;
    });
  }
  const bool outer = std::exchange(in_kernel, true);
  const auto leave = c10::make_scope_exit([&] { in_kernel = outer; });
  at::native::cpu_fallback(op, stack, /*error_on_views=*/true);
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  library.impl("empty.memory_format", Empty);
  library.impl("empty_strided", EmptyStrided);
  library.impl("resize_", Resize);
  library.impl("as_strided", at::native::as_strided_tensorimpl);
  library.impl("view", at::native::view);
  library.impl("_reshape_alias", at::native::_reshape_alias);
  library.impl("_copy_from", CopyFrom);
  library.impl("_copy_from_and_resize", CopyFromAndResize);
  library.impl("convolution_overrideable", Convolve);
  library.impl("index_select", IndexSelect);
}

TORCH_LIBRARY_IMPL(_, PrivateUse1, library) { library.fallback(torch::CppFunction::makeFromBoxedFunction<Fallback>()); }

TORCH_LIBRARY(stand_in, library) { library.def("take_count(str name) -> int", TakeCount); }

}  // namespace stand_in
