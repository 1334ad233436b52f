#include "engine/lockstep/walk.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "engine/lockstep/operator_run.h"

namespace ltn {
namespace {

// Collects the values that requests on different control-flow paths produce for the same outputs.
class Paths {
 public:
  explicit Paths(size_t outputs) : parts_(outputs) {}

  void Add(const Members& members, c10::ArrayRef<Register> values) {
    if (members->empty()) return;
    for (size_t index = 0; index < parts_.size(); ++index) parts_[index].emplace_back(members, values[index]);
  }

  Register Combined(size_t index) const { return GroupValue::Combine(parts_[index]); }

 private:
  std::vector<std::vector<std::pair<Members, Register>>> parts_;
};

// Splits the members into those for which `holds` is true and the others. If all agree, `members` itself is returned.
template <class Test>
std::pair<Members, Members> Partition(const Members& members, bool is_unanimous, const Test& holds) {
  static const Members none = MakeMembers({});
  if (is_unanimous) return holds(members->front()) ? std::pair(members, none) : std::pair(none, members);
  std::vector<uint32_t> yes, no;
  for (const uint32_t id : *members) (holds(id) ? yes : no).push_back(id);
  if (yes.empty() || no.empty()) return no.empty() ? std::pair(members, none) : std::pair(none, members);
  return {MakeMembers(std::move(yes)), MakeMembers(std::move(no))};
}

class Walker {
 public:
  Walker(const GroupCode& code, Band& band, Attributes& attributes)
      : code_(code), band_(band), attributes_(attributes), registers_(code.register_count) {}

  // Takes the block's inputs out of `values`, and leaves its outputs there. Returns the members that reach its end.
  Members Run(const Routine& routine, Members active, std::vector<Register>& values) {
    for (size_t index = 0; index < routine.inputs.size(); ++index)
      registers_[routine.inputs[index]] = std::move(values[index]);
    values.clear();
    for (const Instruction& instruction : routine.instructions) {
      if (instruction.site) band_.DropStopped();
      if ((active = band_.Survivors(active))->empty()) return active;
      Execute(instruction, active);
      for (const uint32_t index : instruction.frees) registers_[index].reset();
    }
    if ((active = band_.Survivors(active))->empty()) return active;
    for (const uint32_t index : routine.outputs) values.push_back(At(index));
    for (const uint32_t index : routine.frees) registers_[index].reset();
    return active;
  }

 private:
  const Register& At(uint32_t index) const { return registers_[index] ? registers_[index] : code_.constants[index]; }
  GroupValue& Input(const Instruction& instruction, size_t index) const { return *At(instruction.inputs[index].index); }

  void Execute(const Instruction& instruction, const Members& active) {
    switch (instruction.kind) {
      case Instruction::kOperator:
        return RunOperator(instruction, active);
      case Instruction::kIf:
        return RunIf(instruction, active);
      case Instruction::kLoop:
        return RunLoop(instruction, active);
      case Instruction::kGetAttribute:
        return GetAttribute(instruction, active);
      case Instruction::kSetAttribute:
        return SetAttribute(instruction, active);
    }
  }

  void RunOperator(const Instruction& instruction, const Members& active) {
    inputs_.clear();
    for (const Instruction::Input& input : instruction.inputs) inputs_.push_back(At(input.index).get());
    OperatorRun(band_, instruction, inputs_, outputs_, stack_).Run(active);
    for (size_t index = 0; index < outputs_.size(); ++index)
      registers_[instruction.outputs[index]] = std::move(outputs_[index]);
    outputs_.clear();
  }

  void MergePaths(const Instruction& instruction, const Paths& paths) {
    for (size_t index = 0; index < instruction.outputs.size(); ++index)
      registers_[instruction.outputs[index]] = paths.Combined(index);
  }

  void RunIf(const Instruction& instruction, const Members& active) {
    GroupValue& condition = Input(instruction, 0);
    const auto [yes, no] =
        Partition(active, condition.is_shared(), [&](uint32_t id) { return condition.Of(id).toBool(); });
    Paths paths(instruction.outputs.size());
    std::vector<Register> values;
    for (const size_t arm : {0, 1}) {
      const Members& taking = arm == 0 ? yes : no;
      if (taking->empty()) continue;
      const Members finished = Run(instruction.blocks[arm], taking, values);
      paths.Add(finished, values);
    }
    MergePaths(instruction, paths);
  }

  // Each request leaves the loop by its own condition. Execution continues after the loop once all have left.
  void RunLoop(const Instruction& instruction, Members active) {
    GroupValue& limit = Input(instruction, 0);
    // The condition, and then the values that the loop carries.
    std::vector<Register> values;
    for (size_t index = 1; index < instruction.inputs.size(); ++index)
      values.push_back(At(instruction.inputs[index].index));
    Paths paths(instruction.outputs.size());
    for (int64_t iteration = 0; !active->empty(); ++iteration) {
      const auto goes_on = [&](uint32_t id) { return iteration < limit.Of(id).toInt() && values[0]->Of(id).toBool(); };
      const auto [going, done] = Partition(active, limit.is_shared() && values[0]->is_shared(), goes_on);
      paths.Add(done, c10::ArrayRef(values).slice(1));
      if (going->empty()) break;
      values[0] = GroupValue::Shared(iteration);
      band_.DropStopped();
      active = Run(instruction.blocks[0], going, values);
    }
    MergePaths(instruction, paths);
  }

  // Calls `use` once for each distinct module. Requests have different modules only if a branch selected the module.
  template <class Use>
  void ForEachModule(const Instruction& instruction, Members rest, const Use& use) {
    GroupValue& modules = Input(instruction, 0);
    while (!rest->empty()) {
      c10::ivalue::Object* module = &modules.Of(rest->front()).toObjectRef();
      const auto has_it = [&](uint32_t id) { return &modules.Of(id).toObjectRef() == module; };
      const auto [members, others] = Partition(rest, modules.is_shared(), has_it);
      use(Attributes::key_type(module, instruction.slot), members);
      rest = others;
    }
  }

  Register ValueOf(const Attributes::key_type& attribute) const {
    const auto assigned = attributes_.find(attribute);
    return assigned != attributes_.end() ? assigned->second
                                         : GroupValue::Shared(attribute.first->getSlot(attribute.second));
  }

  void GetAttribute(const Instruction& instruction, const Members& active) {
    Paths paths(1);
    ForEachModule(instruction, active,
                  [&](const auto& attribute, const Members& members) { paths.Add(members, ValueOf(attribute)); });
    MergePaths(instruction, paths);
  }

  void SetAttribute(const Instruction& instruction, const Members& active) {
    ForEachModule(instruction, active, [&](const auto& attribute, const Members& members) {
      const auto assigns = [&](uint32_t id) { return std::ranges::binary_search(*members, id); };
      Paths paths(1);
      paths.Add(members, At(instruction.inputs[1].index));
      paths.Add(Partition(band_.live(), members->size() == band_.live()->size(), assigns).second, ValueOf(attribute));
      attributes_[attribute] = paths.Combined(0);
    });
  }

  const GroupCode& code_;
  Band& band_;
  Attributes& attributes_;
  std::vector<Register> registers_;
  // Scratch space, reused between operators to avoid allocations.
  std::vector<GroupValue*> inputs_;
  std::vector<Register> outputs_;
  torch::jit::Stack stack_;
};

}  // namespace

Register Walk(const GroupCode& code, Band& band, std::vector<Register> inputs, Attributes& attributes) {
  band.counts.resize(code.sites.size());
  const Members finished = Walker(code, band, attributes).Run(code.main, band.live(), inputs);
  return finished->empty() ? Register() : std::move(inputs[0]);
}

}  // namespace ltn
