#include "engine/lockstep/code.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <algorithm>
#include <memory>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "engine/ir/source_places.h"
#include "engine/kernels/registry.h"
#include "engine/lockstep/operations.h"

namespace ltn {
namespace {

bool NameHas(const Node* node, std::initializer_list<std::string_view> parts) {
  const std::string_view name = node->kind().toUnqualString();
  return std::ranges::any_of(parts, [&](std::string_view part) { return name.find(part) != name.npos; });
}

// Whether the operator changes a tensor's shape in place, or can distinguish a view of a group's memory from a tensor
// with its own storage.
bool ExposesMemory(const Node* node) {
  if (ComparesIdentity(node) || NameHas(node, {"stride", "storage", "resize"}) ||
      Is(node, {"set_", "set_data", "is_set_to", "id", "hash", "_reshape_alias", "_version", "requires_grad_", "save"}))
    return true;
  // A dict compares tensor keys by identity.
  const auto has_tensor_keys = [](const Value* value) {
    const auto dict = value->type()->cast<c10::DictType>();
    return dict && dict->getKeyType()->kind() == c10::TypeKind::TensorType;
  };
  if (std::ranges::any_of(node->inputs(), has_tensor_keys) || std::ranges::any_of(node->outputs(), has_tensor_keys))
    return true;
  const c10::FunctionSchema* schema = node->kind().is_aten() ? node->maybeSchema() : nullptr;
  const auto handle = schema ? c10::Dispatcher::singleton().findSchema(schema->operator_name()) : std::nullopt;
  const auto is_resized = [](const c10::Argument& argument) { return argument.is_out(); };
  return handle && (handle->hasTag(at::Tag::inplace_view) || std::ranges::any_of(schema->arguments(), is_resized));
}

// A band runs on one thread, so one request's thread-local setting would apply to the other requests too.
bool ChangesThreadSettings(const Node* node) {
  if (node->kind() == prim::Enter) return !IsNoGradBoundary(node);
  return Is(node, {"set_grad_enabled", "manual_seed", "set_stream", "_set_device", "_exchange_device"});
}

bool IsOfKnownOrigin(const Node* node) {
  const std::string_view name = node->kind().toQualString();
  return node->kind().is_aten() || node->kind().is_prim() || name.starts_with("libtorch_node::") ||
         name.starts_with("quantized::") || name.starts_with("torchvision::");
}

bool IsHiddenCode(const Node* node) { return (IsOpaque(node) && !IsNoGradBoundary(node)) || !IsOfKnownOrigin(node); }

class Compiler {
 public:
  Compiler(GroupCode& code, const GraphPtr& graph, const ModuleTree& tree, const Writes& writes, c10::Device device)
      : code_(code), aliases_(tree, {graph}), device_(device) {
    for (Node* node : AllNodes(*graph)) Analyze(node, writes);
    code_.exposes_arguments = Overlap(aliases_.Reachable(graph->inputs().slice(1)), exposed_);
    if (!code_.obstacle) code_.main = Compile(graph->block());
    code_.register_count = registers_.size();
  }

 private:
  void Analyze(Node* node, const Writes& writes) {
    if (ChangesThreadSettings(node))
      code_.obstacle = c10::str("changes a setting of its thread in ", node->kind().toQualString());
    const bool is_hidden = IsHiddenCode(node);
    code_.is_thread_safe &= !is_hidden;
    if (is_hidden || ExposesMemory(node)) exposed_.merge(aliases_.Reachable(node->inputs()));
    for (Region* region : aliases_.WrittenBy(node)) {
      // Each request's attributes live in the walk's registers, so code that is handed the module would miss them.
      if (region->kind == Region::kModule && writes.Any())
        code_.obstacle =
            c10::str("hands a module to ", node->kind().toQualString(), " in a model that writes attributes");
      // Opaque code is assumed to write all that it can reach. The whole-model analysis narrows that to real writes.
      if (region->location && !writes.changed_in_place.contains(*region->location)) continue;
      if (region->location) code_.changed_in_place.insert(*region->location);
      if (region->kind != Region::kModule) written_.insert(region);
    }
    std::erase_if(exposed_, [&](const Region* region) {
      return region->kind != Region::kTensor || (region->location && !writes.Includes(*region->location));
    });
  }

  bool Reaches(c10::ArrayRef<Value*> values, const Regions& regions) const {
    if (regions.empty()) return false;
    return std::ranges::any_of(
        values, [&](Value* value) { return !IsModule(value) && Overlap(aliases_.Reachable({value}), regions); });
  }

  uint32_t RegisterOf(const Value* value) { return registers_.try_emplace(value, registers_.size()).first->second; }

  std::vector<uint32_t> RegistersOf(c10::ArrayRef<Value*> values) {
    return c10::fmap(values, [&](const Value* value) { return RegisterOf(value); });
  }

  void AddConstant(Value* value) {
    const auto constant =
        value->node()->kind() == prim::Uninitialized ? std::optional(c10::IValue()) : torch::jit::toIValue(value);
    if (!constant) code_.obstacle = "holds a function as a value";
    const uint32_t index = RegisterOf(value);
    if (code_.constants.size() <= index) code_.constants.resize(index + 1);
    code_.constants[index] = GroupValue::Shared(constant.value_or(c10::IValue()));
  }

  static bool IsConstantNode(const Node* node) {
    return node->kind() == prim::Constant || node->kind() == prim::Uninitialized;
  }

  Routine Compile(Block* block) {
    Routine routine;
    routine.inputs = RegistersOf(block->inputs());
    std::unordered_map<const Node*, size_t> positions;
    std::vector<Value*> made = block->inputs().vec();
    for (Node* node : block->nodes()) {
      if (IsConstantNode(node)) {
        AddConstant(node->output());
        continue;
      }
      positions[node] = routine.instructions.size();
      routine.instructions.push_back(Translate(node));
      made.insert(made.end(), node->outputs().begin(), node->outputs().end());
    }
    routine.outputs = RegistersOf(block->outputs());
    positions[block->param_node()] = 0;
    positions[block->return_node()] = routine.instructions.size();
    for (const Value* value : made) {
      size_t last = positions.at(value->node());
      for (const torch::jit::Use& use : value->uses()) {
        const Node* user = use.user;
        while (user->owningBlock() != block) user = user->owningBlock()->owningNode();
        last = std::max(last, positions.at(user));
      }
      (last < routine.instructions.size() ? routine.instructions[last].frees : routine.frees)
          .push_back(RegisterOf(value));
    }
    return routine;
  }

  Instruction Translate(Node* node) {
    Instruction instruction;
    instruction.node = node;
    for (Value* input : node->inputs()) {
      const bool is_private = Reaches(input, written_) || Reaches(input, exposed_);
      instruction.inputs.push_back({RegisterOf(input), IsConstantNode(input->node()), is_private});
    }
    instruction.outputs = RegistersOf(node->outputs());
    for (Block* block : node->blocks()) instruction.blocks.push_back(Compile(block));
    if (node->kind() == prim::If || node->kind() == prim::Loop) {
      instruction.kind = node->kind() == prim::If ? Instruction::kIf : Instruction::kLoop;
    } else if (!node->blocks().empty()) {
      code_.obstacle = c10::str("has blocks in ", node->kind().toQualString());
    } else if ((node->kind() == prim::GetAttr || node->kind() == prim::SetAttr) && IsModule(node->input(0))) {
      instruction.kind = node->kind() == prim::GetAttr ? Instruction::kGetAttribute : Instruction::kSetAttribute;
      instruction.slot = node->input(0)->type()->expectRef<c10::ClassType>().getAttributeSlot(node->s(attr::name));
    } else {
      DescribeOperator(node, instruction);
    }
    return instruction;
  }

  void DescribeOperator(Node* node, Instruction& instruction) {
    const std::vector<Value*> mutated = MutatedInputs(node);
    const bool is_random = DrawsRandomNumbers(node);
    const bool is_exposed = Reaches(node->outputs(), exposed_);
    instruction.run = OperationFor(node, device_);
    instruction.is_pure = mutated.empty() && !is_random && !IsHiddenCode(node) &&
                          !Is(node, {"Print", "warn", "wait", "awaitable_wait", "RaiseException"});
    instruction.is_private = is_exposed || Reaches(node->outputs(), written_);
    for (size_t index = 0; index < node->inputs().size(); ++index) {
      if (!IsOpaque(node) && HasMemory(node->input(index)->type()) &&
          std::ranges::count(mutated, node->input(index)) > 0)
        instruction.writes.push_back(index);
    }
    instruction.rule = is_random ? Rule() : RuleFor(node);
    const auto is_free = instruction.rule.kind == Rule::kMetadata || instruction.rule.kind == Rule::kView;
    const bool computes = !node->kind().is_prim() && !ExtractsItem(node) && !IsTypeRefinement(node) && !is_free &&
                          std::ranges::any_of(node->outputs(), IsTensor);
    if (computes) {
      instruction.site = code_.sites.size();
      code_.sites.push_back({KernelOf(node) ? node->s(attr::name) : node->kind().toQualString(), SourcePlaceOf(node),
                             instruction.rule.is_layer});
    }
    instruction.reason = is_random ? Way::kRandom : is_exposed ? Way::kReadsMemoryLayout : Way::kNoRule;
    if (is_exposed) instruction.rule = {};
    if (instruction.rule.stack != nullptr) instruction.layouts = std::make_unique<LayoutCache>();
  }

  GroupCode& code_;
  const Aliases aliases_;
  const c10::Device device_;
  Regions written_;
  Regions exposed_;
  std::unordered_map<const Value*, uint32_t> registers_;
};

}  // namespace

GroupCode::GroupCode(const GraphPtr& graph, const ModuleTree& tree, const Writes& writes, c10::Device device) {
  Compiler(*this, graph, tree, writes, device);
  constants.resize(register_count);
}

}  // namespace ltn
