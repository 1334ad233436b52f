#include "engine/devices/cuda_driver.h"

#ifdef __linux__
#include <dlfcn.h>
#endif

namespace ltn {

// c10 has no device-neutral query, so this function asks the driver, which LibTorch must already have initialized.
int CudaCapability([[maybe_unused]] int index) {
#ifdef __linux__
  constexpr int kMajorAttribute = 75;
  constexpr int kMinorAttribute = 76;
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (driver == nullptr) return 0;
  const auto find = reinterpret_cast<int (*)(int*, int)>(dlsym(driver, "cuDeviceGet"));
  const auto read = reinterpret_cast<int (*)(int*, int, int)>(dlsym(driver, "cuDeviceGetAttribute"));
  int device = 0;
  int major = 0;
  int minor = 0;
  if (find != nullptr && read != nullptr && find(&device, index) == 0 && read(&major, kMajorAttribute, device) == 0 &&
      read(&minor, kMinorAttribute, device) == 0) {
    return major * 10 + minor;
  }
#endif
  return 0;
}

}  // namespace ltn
