// An operator library that needs no headers. acme::negate_ negates a dense float32 tensor in place.
#include <stdint.h>
#include <stdlib.h>

typedef void Kernel(uint64_t* stack, uint64_t arguments, uint64_t results);
int aoti_torch_library_init_fragment(const char* space, const char* file, uint32_t line, void** library);
int aoti_torch_library_init_impl(const char* space, const char* key, const char* file, uint32_t line, void** library);
int aoti_torch_library_def(void* library, const char* schema);
int aoti_torch_library_impl(void* library, const char* name, Kernel* kernel);
int aoti_torch_get_data_ptr(void* tensor, void** data);
int aoti_torch_get_numel(void* tensor, int64_t* count);
int aoti_torch_delete_tensor_object(void* tensor);

static void Negate(uint64_t* stack, uint64_t arguments, uint64_t results) {
  void* tensor = (void*)stack[0];
  void* data;
  int64_t count;
  if (aoti_torch_get_data_ptr(tensor, &data) || aoti_torch_get_numel(tensor, &count)) abort();
  for (int64_t index = 0; index < count; ++index) ((float*)data)[index] *= -1;
  aoti_torch_delete_tensor_object(tensor);
}

__attribute__((constructor)) static void Register(void) {
  void* schemas;
  void* kernels;
  if (aoti_torch_library_init_fragment("acme", "library.c", 1, &schemas) ||
      aoti_torch_library_def(schemas, "negate_(Tensor(a!) x) -> ()") ||
      aoti_torch_library_init_impl("acme", "CPU", "library.c", 2, &kernels) ||
      aoti_torch_library_impl(kernels, "negate_", Negate)) {
    abort();
  }
}
