// Launching kernels through the runtime, with the functions that nvcc's generated code calls.
#include "test/fake-cuda/native/machine.h"

namespace {

// `kernel<<<...>>>` pushes its configuration, and the kernel's stub pops it.
thread_local cudaStream_t configured_stream = nullptr;

const char* NameOf(const void* kernel) {
  fake::Machine& machine = fake::TheMachine();
  const std::lock_guard lock(machine.mutex);
  const auto found = machine.kernel_names.find(kernel);
  return found != machine.kernel_names.end() ? found->second : "unnamed";
}

}  // namespace

extern "C" {

void** __cudaRegisterFatBinary(void*) {
  static void* handle = nullptr;
  return &handle;
}
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
void __cudaRegisterVar(void**) {}

void __cudaRegisterFunction(void**, const void* kernel, char*, const char* name) {
  const std::lock_guard lock(fake::TheMachine().mutex);
  fake::TheMachine().kernel_names[kernel] = name;
}

unsigned __cudaPushCallConfiguration(dim3, dim3, size_t, cudaStream_t stream) {
  configured_stream = stream;
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3*, dim3*, size_t*, cudaStream_t* stream) {
  *stream = configured_stream;
  return cudaSuccess;
}

cudaError_t __cudaGetKernel(const void** handle, const void* kernel) {
  *handle = kernel;
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(const void* kernel, dim3, dim3, void**, size_t, cudaStream_t stream) {
  return fake::Launch(NameOf(kernel), stream);
}

}  // extern "C"

cudaError_t cudaLaunchKernel(const void* kernel, dim3, dim3, void**, size_t, cudaStream_t stream) {
  return fake::Launch(NameOf(kernel), stream);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* configuration, const void* kernel, void**) {
  return fake::Launch(NameOf(kernel), configuration->stream);
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void*) {
  *attributes = {};
  attributes->maxThreadsPerBlock = 1024;
  attributes->numRegs = 32;
  attributes->binaryVersion = attributes->ptxVersion = fake::Setting("CAPABILITY", 90);
  return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void*, cudaFuncAttribute, int) { return cudaSuccess; }

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void*, int, size_t, unsigned) {
  *blocks = 2;
  return cudaSuccess;
}
