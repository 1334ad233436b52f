// What one value of a graph is for several requests at once.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "engine/lockstep/values/joined.h"

namespace ltn {

// Some of a band's requests, by their positions in it, in rising order. The same requests keep the same pointer for as
// long as they stay together, so that comparing two of these is quick.
using Members = std::shared_ptr<const std::vector<uint32_t>>;

inline Members MakeMembers(std::vector<uint32_t> ids) {
  return std::make_shared<const std::vector<uint32_t>>(std::move(ids));
}

class GroupValue;
using Register = c10::intrusive_ptr<GroupValue>;

// A value is shared (one for all requests), apart (one for each), or stacked. A stacked value comes apart as views
// whenever something asks for one request's own, so a write through either form shows in the other.
class GroupValue : public c10::intrusive_ptr_target {
 public:
  static Register Shared(c10::IValue value);
  static Register FromStack(Stacked stack, Members members);
  // `each` is indexed by position. Values that are all equal become one shared value. With `is_private`, something may
  // write to them, so equal lists and views are not enough.
  static Register Apart(std::vector<c10::IValue> each, const Members& members, bool is_private);
  // The value of requests that took different paths, from each path's value.
  static Register Combine(c10::ArrayRef<std::pair<Members, Register>> parts);

  bool is_shared() const { return is_shared_; }

  const c10::IValue& Of(uint32_t id);
  // The same for the first of these members, which leaves a stacked value in one piece.
  const c10::IValue& First(const Members& members);
  // Where the value is a tensor for each.
  std::vector<at::Tensor> TensorsOf(const Members& members);

  // Whether the members' values are equal in all but the elements of their tensors, which must be ordinary.
  bool IsUniform(const Members& members);

  // For a uniform tensor: the members' own memory as one stack, or null where it does not lie that way.
  const Stacked* OwnStack(const Members& members);
  // The same, or else a copy. With `keeps`, for a value that nothing writes, later operators get that copy too.
  Stacked AnyStack(const Members& members, bool keeps);

  // Lets equal tensors stand for the members' own, where nothing writes either.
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

// Adds to `key` all that IsUniform compares. False for a value that it cannot describe.
bool AppendForm(const c10::IValue& value, std::string& key);

}  // namespace ltn
