// Restricts an addon built on a recent Linux to the symbols of glibc 2.28 and GCC 8, which PyTorch's wheels require.
// CMake includes this header before every file, and scripts/prebuilds.ts checks the result.
#pragma once

#if defined(__linux__) && __has_include(<bits/c++config.h>)
#include <bits/c++config.h>

// Timed waits then follow the system clock, as they did before glibc 2.30.
#undef _GLIBCXX_USE_PTHREAD_COND_CLOCKWAIT

#if defined(__x86_64__)
#define LTN_FIRST_GLIBC "GLIBC_2.2.5"
#define LTN_GLIBC_OF_DLINFO "GLIBC_2.3.3"
#elif defined(__aarch64__)
#define LTN_FIRST_GLIBC "GLIBC_2.17"
#define LTN_GLIBC_OF_DLINFO "GLIBC_2.17"
#endif

#if defined(__GLIBC__) && defined(LTN_FIRST_GLIBC)
// These symbols got new versions when they moved into libc or were made faster. The linker would pick the newest.
#define LTN_USE_VERSION(name, version) __asm__(".symver " #name "," #name "@" version)
LTN_USE_VERSION(dladdr, LTN_FIRST_GLIBC);
LTN_USE_VERSION(dlclose, LTN_FIRST_GLIBC);
LTN_USE_VERSION(dlerror, LTN_FIRST_GLIBC);
LTN_USE_VERSION(dlinfo, LTN_GLIBC_OF_DLINFO);
LTN_USE_VERSION(dlopen, LTN_FIRST_GLIBC);
LTN_USE_VERSION(dlsym, LTN_FIRST_GLIBC);
LTN_USE_VERSION(exp, LTN_FIRST_GLIBC);
LTN_USE_VERSION(log, LTN_FIRST_GLIBC);
LTN_USE_VERSION(pow, LTN_FIRST_GLIBC);
LTN_USE_VERSION(pthread_once, LTN_FIRST_GLIBC);
// std::condition_variable::wait
LTN_USE_VERSION(_ZNSt18condition_variable4waitERSt11unique_lockISt5mutexE, "GLIBCXX_3.4.11");

// Defines glibc 2.32's flag, which lets shared_ptr skip atomics in a single-threaded process. Node is never one.
extern "C" {
[[gnu::weak, gnu::visibility("hidden")]] char __libc_single_threaded = 0;
}
#endif
#endif
