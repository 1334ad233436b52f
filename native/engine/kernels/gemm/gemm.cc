#include "engine/kernels/gemm/gemm.h"

#include <ATen/Version.h>

namespace ltn {

// By LibTorch's own choice, so that ATEN_CPU_CAPABILITY governs these kernels too.
const GemmKernel* ChosenGemmKernel() {
  static const GemmKernel* const chosen = []() -> const GemmKernel* {
    for (const GemmKernel& kernel : X86GemmKernels()) {
      if (at::get_cpu_capability() == kernel.capability) return &kernel;
    }
    return nullptr;
  }();
  return chosen;
}

}  // namespace ltn
