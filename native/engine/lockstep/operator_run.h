// One operator for some members of a band, in the cheapest way that gives each what it would get alone.
#pragma once

#include <memory>
#include <vector>

#include "engine/lockstep/band.h"
#include "engine/lockstep/code.h"

namespace ltn {

// On a CPU, copying a request's tensor of this many elements costs about what one more call of an operator does.
inline constexpr int64_t kSmallTensor = 4096;

class OperatorRun {
 public:
  // `stack` is scratch space.
  OperatorRun(Band& band, const Instruction& instruction, c10::ArrayRef<GroupValue*> inputs,
              std::vector<Register>& outputs, torch::jit::Stack& stack)
      : band_(band), instruction_(instruction), inputs_(inputs), outputs_(outputs), stack_(stack) {}

  // A member for which the operator raises leaves the band. `outputs` hold for the rest.
  void Run(const Members& members);

 private:
  // In operator_run.cc.
  void RunOnce(const Members& members);
  void RunApart(const Members& members, Way reason);
  void RunInClasses(const Members& members);
  // These three return kShared once they have dealt with the members, and otherwise the reason for running apart.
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

  // Gives each member the one result on the stack, or a copy of it if it may be written. False where it cannot.
  bool ShareResults(const Members& members);
  // Whether an argument is worth copying so that the operator can run once.
  bool IsWorthCopying(const at::Tensor& first) const;
  // Whether the argument that the operator writes shares memory with another.
  bool WritesWhatItReads(const Members& members) const;
  void LoadFirst(const Members& members);
  // Runs the operator on the stack. False if it raises.
  bool Call();
  // Call it while an exception is being handled.
  void RethrowIfOutOfMemory() const;
  void Fail(const Members& members);
  void Count(Way way, const Members& members);

  Band& band_;
  const Instruction& instruction_;
  const c10::ArrayRef<GroupValue*> inputs_;
  std::vector<Register>& outputs_;
  torch::jit::Stack& stack_;
  // The layouts on which a rule has just thrown.
  std::shared_ptr<ResultLayouts> suspect_;
};

}  // namespace ltn
