// Prints how many floating-point operations a second all cores can do, by timing nothing but multiply-adds.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <thread>
#include <vector>

namespace {

#if defined(__AVX512F__)
constexpr int kLanes = 16;
#elif defined(__AVX__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif
using Floats = float __attribute__((vector_size(4 * kLanes)));
constexpr int kSums = 12, kSteps = 20'000'000, kTries = 20;
volatile float half = 0.5f;

void MultiplyAndAdd() {
  const Floats factor = half - Floats{};
  Floats sums[kSums];
  for (Floats& sum : sums) sum = half - Floats{};
  for (int step = 0; step < kSteps; ++step) {
    _Pragma("GCC unroll 12") for (Floats& sum : sums) sum = sum * factor + factor;
  }
  for (const Floats& sum : sums) [[maybe_unused]]
    volatile Floats kept = sum;
}

}  // namespace

int main() {
  double best = 0;
  for (int attempt = 0; attempt < kTries; ++attempt) {
    const auto start = std::chrono::steady_clock::now();
    std::vector<std::thread> threads(std::thread::hardware_concurrency());
    for (std::thread& thread : threads) thread = std::thread(MultiplyAndAdd);
    for (std::thread& thread : threads) thread.join();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    best = std::max(best, 2.0 * kLanes * kSums * kSteps * threads.size() / taken.count());
  }
  std::printf("%f\n", best);
}
