// An operator library that needs no headers. Its torchvision::nms returns the boxes, so a test can tell that it ran.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

typedef void Kernel(uint64_t* stack, uint64_t arguments, uint64_t results);
int aoti_torch_library_init_fragment(const char* space, const char* file, uint32_t line, void** library);
int aoti_torch_library_init_impl(const char* space, const char* key, const char* file, uint32_t line, void** library);
int aoti_torch_library_def(void* library, const char* schema);
int aoti_torch_library_impl(void* library, const char* name, Kernel* kernel);
// A LibTorch that lacks this prints the reason itself.
__attribute__((weak)) const char* torch_exception_get_what(void);

static void ReturnFirst(uint64_t* stack, uint64_t arguments, uint64_t results) {}

// Like TORCH_LIBRARY, it ends the process when a definition is refused.
__attribute__((constructor)) static void Register(void) {
  void* schemas;
  void* kernels;
  if (aoti_torch_library_init_fragment(SPACE, NAME, 1, &schemas) ||
      aoti_torch_library_def(schemas, "nms(Tensor dets, Tensor scores, float iou_threshold) -> Tensor") ||
      aoti_torch_library_init_impl(SPACE, "CPU", NAME, 2, &kernels) ||
      aoti_torch_library_impl(kernels, "nms", ReturnFirst)) {
    if (torch_exception_get_what) fputs(torch_exception_get_what(), stderr);
    abort();
  }
}
