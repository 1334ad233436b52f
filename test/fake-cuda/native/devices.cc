// The runtime's functions about devices and errors.
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <utility>

#include "test/fake-cuda/native/machine.h"

using fake::DeviceAttribute;
using fake::this_thread;

namespace {

// cudnn.cc has recurrent layers only. Without cuDNN, LibTorch convolves by its own kernels.
void SwitchOffCudnn() {
  const auto context = reinterpret_cast<void* (*)()>(dlsym(RTLD_DEFAULT, "_ZN2at13globalContextEv"));
  const auto enable =
      reinterpret_cast<void (*)(void*, bool)>(dlsym(RTLD_DEFAULT, "_ZN2at7Context19setUserEnabledCuDNNEb"));
  if (context != nullptr && enable != nullptr) enable(context(), false);
}

cudaError_t Unsupported() { return cudaErrorNotSupported; }

}  // namespace

cudaError_t cudaGetLastError() { return std::exchange(this_thread.last_error, cudaSuccess); }

cudaError_t cudaPeekAtLastError() { return this_thread.last_error; }

cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int* version) { return cudaRuntimeGetVersion(version); }

// On a real machine the first call starts the driver, which takes up to seconds.
cudaError_t cudaGetDeviceCount(int* count) {
  static std::once_flag started;
  std::call_once(started, [] {
    fake::Note("start");
    if (fake::Setting("CUDNN", 0) == 0) SwitchOffCudnn();
  });
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  *count = visible != nullptr && (*visible == 0 || *visible == '-') ? 0 : fake::Setting("DEVICES", 1);
  return *count > 0 ? cudaSuccess : fake::Fail(cudaErrorNoDevice);
}

cudaError_t cudaGetDevice(int* device) {
  *device = this_thread.device;
  return cudaSuccess;
}

// Since CUDA 12 this makes a context, which takes hundreds of MiB.
cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= fake::Setting("DEVICES", 1)) return fake::Fail(cudaErrorInvalidDevice);
  this_thread.device = device;
  fake::MakeContext();
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int) {
  *value = DeviceAttribute(attribute);
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  cudaDeviceProp& p = *properties = {};
  std::snprintf(p.name, sizeof p.name, "Fake GPU");
  p.major = DeviceAttribute(cudaDevAttrComputeCapabilityMajor);
  p.minor = DeviceAttribute(cudaDevAttrComputeCapabilityMinor);
  p.totalGlobalMem = static_cast<size_t>(fake::Setting("MEBIBYTES", 4096)) << 20;
  p.warpSize = DeviceAttribute(cudaDevAttrWarpSize);
  p.multiProcessorCount = DeviceAttribute(cudaDevAttrMultiProcessorCount);
  p.maxThreadsPerMultiProcessor = DeviceAttribute(cudaDevAttrMaxThreadsPerMultiProcessor);
  p.maxBlocksPerMultiProcessor = 32;
  p.regsPerBlock = p.regsPerMultiprocessor = DeviceAttribute(cudaDevAttrMaxRegistersPerBlock);
  p.sharedMemPerBlock = DeviceAttribute(cudaDevAttrMaxSharedMemoryPerBlock);
  p.sharedMemPerBlockOptin = p.sharedMemPerMultiprocessor = DeviceAttribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  p.maxThreadsPerBlock = p.maxThreadsDim[0] = p.maxThreadsDim[1] = 1024;
  p.maxThreadsDim[2] = 64;
  p.maxGridSize[0] = DeviceAttribute(cudaDevAttrMaxGridDimX);
  p.maxGridSize[1] = p.maxGridSize[2] = UINT16_MAX;
  return cudaSuccess;
}

cudaError_t cudaDeviceCanAccessPeer(int* can, int, int) {
  *can = 0;
  return cudaSuccess;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned, unsigned long long,  // NOLINT
                                             cudaDriverEntryPointQueryResult* result) {
  *function = dlsym(RTLD_DEFAULT, name);
  if (*function == nullptr) *function = reinterpret_cast<void*>(Unsupported);
  if (result != nullptr) *result = cudaDriverEntryPointSuccess;
  return cudaSuccess;
}
