// Runs one operator for some members of a band, in the cheapest way that gives each member the result it would get
// alone.
#pragma once

#include <memory>
#include <vector>

#include "engine/lockstep/band.h"
#include "engine/lockstep/code.h"

namespace ltn {

// On a CPU, copying a tensor of this many elements costs about as much as one operator call.
inline constexpr int64_t kSmallTensor = 4096;

class OperatorRun {
 public:
  // `stack` is scratch space.
  OperatorRun(Band& band, const Instruction& instruction, c10::ArrayRef<GroupValue*> inputs,
              std::vector<Register>& outputs, torch::jit::Stack& stack)
      : band_(band), instruction_(instruction), inputs_(inputs), outputs_(outputs), stack_(stack) {}

  // A member for which the operator raises leaves the band. `outputs` receives the results of the other members.
  void Run(const Members& members);

 private:
  // In operator_run.cc.
  void RunOnce(const Members& members);
  void RunApart(const Members& members, Way reason);
  void RunInClasses(const Members& members);
  // The next three return kShared if they handled the members, and otherwise the reason for running apart.
  Way TryTogether(const Members& members, bool is_uniform);
  // In run_stacked.cc.
  Way TryStacked(const Members& members);
  // In run_packed.cc.
  Way TryPacked(const Members& members);

  // In run_bags.cc.
  bool TryBags(const Members& members);

  bool TryMetadata(const Members& members);
  bool TryView(const Members& members);
  std::shared_ptr<ResultLayouts> LayoutsFor(const Members& members);
  bool AddStacked(StackedCall& call, size_t index, const Members& members);
  bool TrySegments(const Members& members);
  at::Tensor Pack(size_t index, const Members& members, Tensors tensors, bool as_rows, bool may_copy);

  // Gives every member the results on the stack, or copies if the results may be written. Returns false on failure.
  bool ShareResults(const Members& members);
  // Whether an argument is worth copying so that the operator can run once.
  bool IsWorthCopying(const at::Tensor& first) const;
  // Whether the argument that an in-place operator writes shares memory with another argument.
  bool WritesWhatItReads(const Members& members) const;
  void LoadFirst(const Members& members);
  // Runs the operator on the stack. Returns false if the operator raises.
  bool Call();
  // Throws BandTooLarge if the current exception is an out-of-memory error. Call only from a catch block.
  void RethrowIfOutOfMemory() const;
  void Fail(const Members& members);
  void Count(Way way, const Members& members);

  Band& band_;
  const Instruction& instruction_;
  const c10::ArrayRef<GroupValue*> inputs_;
  std::vector<Register>& outputs_;
  torch::jit::Stack& stack_;
  // The layouts for which the rule has just thrown. RunApart finds out whether the rule or a request was at fault.
  std::shared_ptr<ResultLayouts> failed_layouts_;
};

}  // namespace ltn
