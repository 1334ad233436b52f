#include "engine/kernels/gemm/gemm.h"

#if defined(__x86_64__) && defined(__GNUC__)
#include "engine/kernels/gemm/panel_kernel.h"
#endif

namespace ltn {

#if defined(__x86_64__) && defined(__GNUC__)
namespace {

// A tile of six rows fills three quarters of the registers with sums, which leaves room for a row of weights.
struct Avx512 {
  using Floats = float __attribute__((vector_size(64)));
  using Ints = int32_t __attribute__((vector_size(64)));
  static constexpr int kLanes = 16;
  static constexpr int kVectors = 4;
};

struct Avx2 {
  using Floats = float __attribute__((vector_size(32)));
  using Ints = int32_t __attribute__((vector_size(32)));
  static constexpr int kLanes = 8;
  static constexpr int kVectors = 2;
};

[[gnu::target("avx512f")]] void MultiplyAvx512(const MatrixProduct& product, int64_t panel, int64_t row, int64_t end) {
  PanelKernel<Avx512>::Multiply(product, panel, row, end);
}

[[gnu::target("avx2,fma")]] void MultiplyAvx2(const MatrixProduct& product, int64_t panel, int64_t row, int64_t end) {
  PanelKernel<Avx2>::Multiply(product, panel, row, end);
}

constexpr GemmKernel kX86Kernels[] = {
    {"AVX512", PanelKernel<Avx512>::kWidth, MultiplyAvx512},
    {"AVX2", PanelKernel<Avx2>::kWidth, MultiplyAvx2},
};

}  // namespace

std::span<const GemmKernel> X86GemmKernels() { return kX86Kernels; }
#else
std::span<const GemmKernel> X86GemmKernels() { return {}; }
#endif

}  // namespace ltn
