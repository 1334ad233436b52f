#pragma once

#include <c10/core/Allocator.h>

#include <map>
#include <memory>

namespace ltn {

// Thrown while recording, for a call that cannot be planned.
struct Unplannable {};

// Places the tensors of the call that is being recorded. Each goes to the lowest address that is free, so that the
// call keeps to as little memory, and so of the cache, as it can.
class ArenaAllocator final : public c10::Allocator {
 public:
  explicit ArenaAllocator(char* arena) : arena_(arena) {}

  c10::DataPtr allocate(size_t bytes) override;
  void copy_data(void* to, const void* from, size_t bytes) const override { default_copy_data(to, from, bytes); }

  bool Holds(const void* address) const;
  size_t most_bytes() const { return most_bytes_; }

 private:
  // The end of each block that is in use, by its start. A block may outlive the allocator, in an exception.
  using Blocks = std::map<size_t, size_t>;

  char* const arena_;
  const std::shared_ptr<Blocks> blocks_ = std::make_shared<Blocks>();
  size_t most_bytes_ = 0;
};

}  // namespace ltn
