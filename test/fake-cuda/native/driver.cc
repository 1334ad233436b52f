// The driver's functions, which LibTorch, Triton and compiled packages call directly. This library has its soname.
#include <cuda.h>
#include <dlfcn.h>
#include <unistd.h>

#include <cstring>

#include "test/fake-cuda/native/machine.h"

namespace {

CUcontext ContextOf(int device) { return reinterpret_cast<CUcontext>(&fake::TheMachine().devices[device]); }

// A function's handle is its name. The two families of error codes agree where it matters here.
CUresult LaunchNamed(CUfunction function, CUstream stream) {
  return static_cast<CUresult>(fake::Launch(reinterpret_cast<const char*>(function), stream));
}

template <class Value>
CUresult Give(Value* place, std::type_identity_t<Value> value) {
  *place = value;
  return CUDA_SUCCESS;
}

}  // namespace

// NVIDIA's own libraries would go on to ask for undocumented tables. Told that there is no device, they do without.
CUresult cuInit(unsigned) {
  Dl_info caller;
  const bool is_nvidias = dladdr(__builtin_return_address(0), &caller) != 0 &&
                          std::strstr(caller.dli_fname, "/nvidia/") != nullptr &&
                          std::strstr(caller.dli_fname, "triton") == nullptr;
  return is_nvidias ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) { return Give(version, CUDA_VERSION); }
CUresult cuGetErrorString(CUresult, const char** text) { return Give(text, "an error of the fake driver"); }

CUresult cuDeviceGet(CUdevice* device, int index) { return Give(device, index); }

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  return Give(value, fake::DeviceAttribute(attribute));
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* is_active) {
  *flags = 0;
  return Give(is_active, fake::TheMachine().devices[device].has_context);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) { return Give(context, ContextOf(device)); }
CUresult cuCtxGetCurrent(CUcontext* context) { return Give(context, ContextOf(fake::this_thread.device)); }
CUresult cuCtxSetCurrent(CUcontext) { return CUDA_SUCCESS; }
CUresult cuCtxGetDevice(CUdevice* device) { return Give(device, fake::this_thread.device); }
CUresult cuCtxGetLimit(size_t* value, CUlimit) { return Give(value, 0); }
CUresult cuCtxSetLimit(CUlimit, size_t) { return CUDA_SUCCESS; }
CUresult cuCtxSynchronize() { return static_cast<CUresult>(cudaDeviceSynchronize()); }

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute, CUdeviceptr address) {
  const std::lock_guard lock(fake::TheMachine().mutex);
  if (fake::AllocationAt(reinterpret_cast<void*>(address)) == nullptr) return CUDA_ERROR_INVALID_VALUE;
  return Give(static_cast<CUdeviceptr*>(value), address);
}

CUresult cuModuleLoadData(CUmodule* module, const void*) { return Give(module, reinterpret_cast<CUmodule>(module)); }

CUresult cuModuleLoad(CUmodule* module, const char* path) {
  return access(path, R_OK) == 0 ? cuModuleLoadData(module, nullptr) : CUDA_ERROR_FILE_NOT_FOUND;
}

CUresult cuModuleUnload(CUmodule) { return CUDA_SUCCESS; }

CUresult cuModuleGetFunction(CUfunction* function, CUmodule, const char* name) {
  return Give(function, reinterpret_cast<CUfunction>(strdup(name)));
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction) {
  if (attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK) return Give(value, 1024);
  return Give(value, attribute == CU_FUNC_ATTRIBUTE_NUM_REGS ? 32 : 0);
}

CUresult cuFuncSetAttribute(CUfunction, CUfunction_attribute, int) { return CUDA_SUCCESS; }
CUresult cuFuncSetCacheConfig(CUfunction, CUfunc_cache) { return CUDA_SUCCESS; }

CUresult cuLaunchKernel(CUfunction function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                        CUstream stream, void**, void**) {
  return LaunchNamed(function, stream);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* configuration, CUfunction function, void**, void**) {
  return LaunchNamed(function, configuration->hStream);
}

// Triton looks these up when it starts, and calls them only for kernels that no test has.
CUresult cuOccupancyMaxActiveClusters(int* clusters, CUfunction, const CUlaunchConfig*) { return Give(clusters, 1); }

CUresult cuTensorMapEncodeTiled(CUtensorMap*, CUtensorMapDataType, cuuint32_t, void*, const cuuint64_t*,
                                const cuuint64_t*, const cuuint32_t*, const cuuint32_t*, CUtensorMapInterleave,
                                CUtensorMapSwizzle, CUtensorMapL2promotion, CUtensorMapFloatOOBfill) {
  return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuTensorMapEncodeIm2col(CUtensorMap*, CUtensorMapDataType, cuuint32_t, void*, const cuuint64_t*,
                                 const cuuint64_t*, const int*, const int*, cuuint32_t, cuuint32_t, const cuuint32_t*,
                                 CUtensorMapInterleave, CUtensorMapSwizzle, CUtensorMapL2promotion,
                                 CUtensorMapFloatOOBfill) {
  return CUDA_ERROR_NOT_SUPPORTED;
}
