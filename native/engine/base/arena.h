// The memory of planned calls. An arena holds nothing between calls, so all models share as few as run at once.
#pragma once

#include <cstddef>

namespace ltn {

// While this object lives, its thread has one arena to itself. An arena never moves.
class ArenaLease {
 public:
  // Pages that are never touched cost nothing.
  static constexpr size_t kBytes = 96 << 20;

  ArenaLease();
  ArenaLease(const ArenaLease&) = delete;
  ~ArenaLease();

  char* data() const { return data_; }

 private:
  char* data_;
};

// Gives the system the pages of the arenas that are not in use.
void ReleaseArenas();

}  // namespace ltn
