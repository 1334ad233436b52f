#pragma once

#include <string>

namespace ltn {

// A package's library is never unloaded, because it leaves thread-local destructors on threads that outlive it. Most of
// the library is weights, so this destructor frees their memory and disk space. It does so only on Linux.
class EmbeddedWeights {
 public:
  // The library must already be open. The destructor punches a hole in the file, so pass only our unpacked copy.
  explicit EmbeddedWeights(const std::string& path);
  ~EmbeddedWeights();
  EmbeddedWeights(const EmbeddedWeights&) = delete;
  EmbeddedWeights& operator=(const EmbeddedWeights&) = delete;

 private:
  void* library_ = nullptr;
  int file_ = -1;
};

}  // namespace ltn
