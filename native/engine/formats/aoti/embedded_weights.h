#pragma once

#include <string>

namespace ltn {

// A package's library is never unloaded, since it leaves thread-local destructors on threads that live on. Most of it
// is weights, whose memory and disk space are given back when this is destroyed. It does nothing but on Linux.
class EmbeddedWeights {
 public:
  // The library must be open, and its file must be ours.
  explicit EmbeddedWeights(const std::string& path);
  ~EmbeddedWeights();
  EmbeddedWeights(const EmbeddedWeights&) = delete;
  EmbeddedWeights& operator=(const EmbeddedWeights&) = delete;

 private:
  void* library_ = nullptr;
  int file_ = -1;
};

}  // namespace ltn
