#include "engine/formats/aoti/embedded_weights.h"

#include <cstdint>
#include <span>
#include <string>

#ifdef __linux__
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>
#endif

namespace ltn {

#ifdef __linux__

EmbeddedWeights::EmbeddedWeights(const std::string& path)
    : library_(dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD)), file_(open(path.c_str(), O_WRONLY | O_CLOEXEC)) {}

namespace {

void DiscardWeightPages(void* library, int file) {
  void* first = dlsym(library, "_binary_constants_bin_start");
  void* last = dlsym(library, "_binary_constants_bin_end");
  Dl_info mapped;
  if (first == nullptr || last == nullptr || dladdr(first, &mapped) == 0) return;
  const uintptr_t page = sysconf(_SC_PAGESIZE);
  const uintptr_t start = (reinterpret_cast<uintptr_t>(first) + page - 1) / page * page;
  const uintptr_t end = reinterpret_cast<uintptr_t>(last) / page * page;
  if (start >= end) return;
  madvise(reinterpret_cast<void*>(start), end - start, MADV_DONTNEED);

  const auto base = reinterpret_cast<uintptr_t>(mapped.dli_fbase);
  const auto* header = static_cast<const ElfW(Ehdr)*>(mapped.dli_fbase);
  for (const auto& segment : std::span(reinterpret_cast<const ElfW(Phdr)*>(base + header->e_phoff), header->e_phnum)) {
    const uintptr_t from = base + segment.p_vaddr;
    if (segment.p_type != PT_LOAD || start < from || end > from + segment.p_filesz) continue;
    fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, segment.p_offset + start - from, end - start);
  }
}

}  // namespace

EmbeddedWeights::~EmbeddedWeights() {
  if (library_ != nullptr) {
    DiscardWeightPages(library_, file_);
    dlclose(library_);
  }
  if (file_ >= 0) close(file_);
}

#else

EmbeddedWeights::EmbeddedWeights(const std::string&) {}
EmbeddedWeights::~EmbeddedWeights() = default;

#endif

}  // namespace ltn
