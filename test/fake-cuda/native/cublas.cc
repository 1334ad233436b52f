// cuBLAS holds a runtime of its own, which would find no GPU, so it is faked too. Trailing parameters are left out.
#include <cstring>

#include "test/fake-cuda/native/machine.h"

namespace {

constexpr int kSuccess = 0;
constexpr int kExecutionFailed = 13;

struct Handle {
  cudaStream_t stream = nullptr;
};

int Multiply(const char* name, cudaStream_t stream) {
  return fake::Launch(name, stream) == cudaSuccess ? kSuccess : kExecutionFailed;
}

}  // namespace

#define FAKE_SETTING(name) \
  int name() { return kSuccess; }
#define FAKE_PRODUCT(name) \
  int name(void* handle) { return Multiply(#name, static_cast<Handle*>(handle)->stream); }

extern "C" {

int cublasCreate_v2(void** handle) {
  *handle = new Handle;
  return kSuccess;
}

int cublasLtCreate(void** handle) { return cublasCreate_v2(handle); }

int cublasSetStream_v2(void* handle, cudaStream_t stream) {
  static_cast<Handle*>(handle)->stream = stream;
  return kSuccess;
}

FAKE_SETTING(cublasDestroy_v2)
FAKE_SETTING(cublasLtDestroy)
FAKE_SETTING(cublasSetWorkspace_v2)
FAKE_SETTING(cublasSetMathMode)
FAKE_SETTING(cublasGetMathMode)
FAKE_SETTING(cublasSetPointerMode_v2)
FAKE_SETTING(cublasGetPointerMode_v2)

FAKE_PRODUCT(cublasSdot_v2)
FAKE_PRODUCT(cublasSgemv_v2)
FAKE_PRODUCT(cublasSgemm_v2)
FAKE_PRODUCT(cublasDgemm_v2)
FAKE_PRODUCT(cublasSgemmEx)
FAKE_PRODUCT(cublasGemmEx)
FAKE_PRODUCT(cublasSgemmStridedBatched)
FAKE_PRODUCT(cublasGemmStridedBatchedEx)

// The first seven parameters are the handle, the product, its four layouts and a preference.
int cublasLtMatmulAlgoGetHeuristic(void*, void*, void*, void*, void*, void*, void*, int, void* results, int* count) {
  constexpr size_t kBytesOfResult = 96;
  std::memset(results, 0, kBytesOfResult);
  *count = 1;
  return kSuccess;
}

int cublasLtMatmul(void*, void*, void*, void*, void*, void*, void*, void*, void*, void*, void*, void*, void*, void*,
                   size_t, cudaStream_t stream) {
  return Multiply("cublasLtMatmul", stream);
}

}  // extern "C"
