#include "engine/kernels/base/kernel_choice.h"

#include <ATen/Version.h>

namespace ltn {

// Follows LibTorch's choice of instruction set, so that ATEN_CPU_CAPABILITY governs our kernels too.
const VectorKernels* ChosenKernels() {
  static const std::optional<VectorKernels> chosen = []() -> std::optional<VectorKernels> {
#if defined(LTN_HAS_KERNELS_avx2)
    if (at::get_cpu_capability() == "AVX512") return avx512::Kernels();
    if (at::get_cpu_capability() == "AVX2") return avx2::Kernels();
#elif defined(LTN_HAS_KERNELS_neon)
    return neon::Kernels();
#endif
    return std::nullopt;
  }();
  return chosen ? &*chosen : nullptr;
}

}  // namespace ltn
