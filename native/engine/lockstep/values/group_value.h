// One value of a graph, for several requests at once.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "engine/lockstep/values/joined.h"

namespace ltn {

// A subset of a band's requests, as ascending indices into the band. A subset keeps the same pointer until it changes,
// so comparing pointers is a fast test for equality.
using Members = std::shared_ptr<const std::vector<uint32_t>>;

inline Members MakeMembers(std::vector<uint32_t> ids) {
  return std::make_shared<const std::vector<uint32_t>>(std::move(ids));
}

class GroupValue;
using Register = c10::intrusive_ptr<GroupValue>;

// A value is shared (one for all requests), apart (one for each), or stacked (one tensor with an added axis). A
// request's part of a stacked value is a view, so a write through either form is visible in the other.
class GroupValue : public c10::intrusive_ptr_target {
 public:
  static Register Shared(c10::IValue value);
  static Register FromStack(Stacked stack, Members members);
  // `each` is indexed by member id. If all the values are equal, the result is shared. With `is_private` the values may
  // be written, so lists and tensors count as equal only if they are the same object.
  static Register Apart(std::vector<c10::IValue> each, const Members& members, bool is_private);
  // Merges the values of requests that took different paths through the graph.
  static Register Combine(c10::ArrayRef<std::pair<Members, Register>> parts);

  bool is_shared() const { return is_shared_; }

  const c10::IValue& Of(uint32_t id);
  // The value of the first of `members`. Unlike Of, this usually avoids splitting a stacked value into views.
  const c10::IValue& First(const Members& members);
  // Each member's value, which must be a tensor.
  std::vector<at::Tensor> TensorsOf(const Members& members);

  // Whether the members' values are equal apart from the elements of their tensors. Every tensor must be ordinary.
  bool IsUniform(const Members& members);

  // For a uniform tensor, a stacked view of the members' memory. Null unless they are evenly spaced in one storage.
  const Stacked* OwnStack(const Members& members);
  // Like OwnStack, but falls back to a copy. `caches` saves the copy for later operators, and is valid only for a value
  // that is never written.
  Stacked AnyStack(const Members& members, bool caches);

  // Replaces the members' tensors by equal ones. Valid only if neither the old nor the new tensors are ever written.
  void Replace(const Members& members, Tensors equal);

 private:
  void TakeApart();

  bool is_shared_ = false;
  // The shared value, or the first tensor of `stack_`.
  c10::IValue one_;
  std::vector<c10::IValue> each_;
  std::optional<Stacked> stack_;
  Members stack_members_;
  bool stack_is_copy_ = false;
};

// Appends to `key` everything that IsUniform compares. Returns false for a value of an unsupported kind.
bool AppendLayoutKey(const c10::IValue& value, std::string& key);

}  // namespace ltn
