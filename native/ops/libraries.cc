#include "ops/libraries.h"

#include <mutex>
#include <string>
#include <vector>

#ifdef __linux__
#include <dlfcn.h>
#include <link.h>
#endif

namespace ltn {

std::vector<std::string> LibrariesUsingTorch() {
  std::vector<std::string> paths;
#ifdef __linux__
  dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* found) {
        if (library->dlpi_name[0] == '/') static_cast<std::vector<std::string>*>(found)->push_back(library->dlpi_name);
        return 0;
      },
      &paths);
  std::erase_if(paths, [](const std::string& path) {
    void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (library == nullptr) return true;
    // dlsym also searches a library's dependencies. The first symbol is LibTorch's, and the second a compiled model's.
    const bool wanted = dlsym(library, "aoti_torch_dtype_float32") && !dlsym(library, "AOTInductorModelContainerRun");
    dlclose(library);
    return !wanted;
  });
#endif
  return paths;
}

bool OpenIfUnchanged(size_t known, const std::function<void()>& open) {
  static auto* mutex = new std::mutex;
  const std::lock_guard lock(*mutex);
  if (LibrariesUsingTorch().size() != known) return false;
  open();
  return true;
}

}  // namespace ltn
