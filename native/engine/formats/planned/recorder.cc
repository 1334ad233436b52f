// Walks a method for one call. A tensor varies from call to call exactly if it lies in the arena: the arguments are
// copied there, and so is every result that is computed from them. All else follows from sizes and constants.
#include "engine/formats/planned/recorder.h"

#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "engine/formats/planned/arena_allocator.h"
#include "engine/kernels/base/launch.h"
#include "engine/kernels/base/library_work.h"
#include "engine/kernels/operators/table.h"
#include "engine/kernels/registry.h"
#include "engine/state/state_copy.h"
#include "engine/threads/stop.h"

namespace ltn {
namespace {

using c10::IValue;
using torch::jit::Stack;

// A long loop is not worth its recording's memory.
constexpr int64_t kMaxRecordedOperators = 20'000;

void Require(bool condition) {
  if (!condition) throw Unplannable();
}

std::vector<at::Tensor> StoredTensorsIn(c10::ArrayRef<IValue> values) {
  std::vector<at::Tensor> tensors;
  for (const IValue& value : values) {
    ForEachTensorIn(value, [&](const at::Tensor& each) {
      if (!each.defined()) return;
      Require(each.has_storage() && !each.is_nested());
      tensors.push_back(each);
    });
  }
  return tensors;
}

// Whether the operator only moves values into or out of a container, or tells None from a value.
bool OnlyHandlesValues(const Node* node) {
  if (BuildsContainer(node) || IsTypeRefinement(node) || Is(node, {"isinstance", "TupleSlice"})) return true;
  if (Is(node, {"__is__", "__isnot__"})) return !ComparesIdentity(node);
  return !IsTensor(node->input(0)) &&
         (ExtractsItem(node) || Is(node, {"append", "extend", "insert", "pop", "_set_item", "add", "add_", "slice",
                                          "list", "len", "reverse", "keys", "values", "items"}));
}

class Recorder final : TaskRecorder {
 public:
  Recorder(const GroupCode& code, char* arena) : code_(code), allocator_(arena), registers_(code.register_count) {
    for (size_t index = 0; index < registers_.size(); ++index) {
      if (code.constants[index]) registers_[index] = code.constants[index]->Of(0);
    }
    recording_.stretches.emplace_back();
  }

  Recorded Run(const std::vector<IValue>& arguments) {
    const LibraryWorkObserver observer([this](const at::RecordFunction& event) { Observe(event); });
    // The module is never read, since a method that has state is not recorded.
    Stack given(1);
    for (const IValue& argument : arguments) {
      given.push_back(MapTensors(argument, [&](const at::Tensor& each) {
        at::Tensor copy = CopyToArena(each);
        recording_.inputs.push_back(Unowned(copy));
        return copy;
      }));
    }
    const Stack results = Walk(code_.main, std::move(given));
    Require(FormOf(results).has_value());
    // A plain call copies the results that are not contiguous too.
    for (const at::Tensor& each : StoredTensorsIn(results))
      recorded_.copied_bytes += each.is_contiguous() ? each.nbytes() : 0;
    recording_.result = Keep(results).at(0);
    recorded_.arena_bytes = allocator_.most_bytes();
    recorded_.recording = std::make_shared<Recording>(std::move(recording_));
    return recorded_;
  }

 private:
  c10::Allocator* allocator() override { return &allocator_; }
  void Add(KernelTask task) override { tasks_.push_back(std::move(task)); }
  void NoteOtherWork() override { has_other_work_ = true; }

  // One of our kernels may have LibTorch take views, and read a constant number. Anything else is other work.
  void Observe(const at::RecordFunction& event) {
    const std::string_view name = event.name();
    const bool reads_number = name == "aten::item" || name == "aten::_local_scalar_dense";
    if (!reads_number || Varies(event.inputs()[0].toTensor())) NoteOtherWork();
  }

  bool Varies(const at::Tensor& tensor) const {
    return tensor.has_storage() && allocator_.Holds(tensor.storage().data());
  }

  bool AnyVaries(c10::ArrayRef<IValue> values) const {
    return std::ranges::any_of(StoredTensorsIn(values), [&](const at::Tensor& each) { return Varies(each); });
  }

  at::Tensor CopyToArena(const at::Tensor& tensor) {
    Require(tensor.is_cpu() && tensor.is_non_overlapping_and_dense() && !tensor.is_conj() && !tensor.is_neg() &&
            !tensor._is_zerotensor() && !tensor.requires_grad());
    at::Tensor copy =
        at::detail::empty_strided_generic(tensor.sizes(), tensor.strides(), &allocator_,
                                          c10::DispatchKeySet(c10::DispatchKey::CPU), tensor.scalar_type());
    if (tensor.unsafeGetTensorImpl()->is_wrapped_number()) copy.unsafeGetTensorImpl()->set_wrapped_number(true);
    CopyBytes(copy, tensor);
    recorded_.copied_bytes += tensor.nbytes();
    return copy;
  }

  static at::Tensor Unowned(const at::Tensor& tensor) {
    at::Tensor view(tensor.unsafeGetTensorImpl()->shallow_copy_and_detach(c10::VariableVersion(0), true));
    const c10::Storage& owned = tensor.storage();
    view.unsafeGetTensorImpl()->set_storage_keep_dtype(
        c10::Storage({}, owned.nbytes(), c10::DataPtr(owned.mutable_data(), c10::kCPU)));
    return view;
  }

  // Copies of the values for a replay to use.
  Stack Keep(c10::ArrayRef<IValue> values) {
    return c10::fmap(values, [&](const IValue& value) {
      return MapTensors(value, [&](const at::Tensor& each) {
        if (Varies(each)) return Unowned(each);
        if (each.has_storage() && computed_.erase(each.storage().unsafeGetStorageImpl()) > 0)
          recorded_.kept_bytes += each.storage().nbytes();
        return recording_.constants.emplace_back(each);
      });
    });
  }

  Stack Walk(const Routine& routine, Stack given) {
    Store(routine.inputs, std::move(given));
    for (const Instruction& instruction : routine.instructions) {
      Require(++recorded_.operators <= kMaxRecordedOperators);
      TORCH_CHECK(!StopScope::IsSet(), "The call was stopped.");
      Stack stack =
          c10::fmap(instruction.inputs, [&](const Instruction::Input& input) { return registers_[input.index]; });
      if (instruction.kind == Instruction::kIf) {
        stack = Walk(instruction.blocks[stack[0].toBool() ? 0 : 1], {});
      } else if (instruction.kind == Instruction::kLoop) {
        stack = Loop(instruction.blocks[0], std::move(stack));
      } else {
        // A kernel may take over the memory of an input that only the stack holds.
        Free(instruction.frees);
        RunOperator(instruction, stack);
      }
      Store(instruction.outputs, std::move(stack));
      Free(instruction.frees);
    }
    Stack results = c10::fmap(routine.outputs, [&](uint32_t index) { return registers_[index]; });
    Free(routine.frees);
    return results;
  }

  // A loop's inputs are its most turns, its condition and what it carries. Its block gets the turn for the condition.
  Stack Loop(const Routine& body, Stack values) {
    const int64_t turns = values[0].toInt();
    values.erase(values.begin());
    for (int64_t turn = 0; turn < turns && values[0].toBool(); ++turn) {
      Require(++recorded_.operators <= kMaxRecordedOperators);
      values[0] = turn;
      values = Walk(body, std::move(values));
    }
    values.erase(values.begin());
    return values;
  }

  void Store(const std::vector<uint32_t>& indices, Stack values) {
    for (size_t index = 0; index < indices.size(); ++index) registers_[indices[index]] = std::move(values[index]);
  }

  void Free(const std::vector<uint32_t>& indices) {
    for (const uint32_t index : indices) registers_[index] = IValue();
  }

  void RunOperator(const Instruction& instruction, Stack& stack) {
    Require(instruction.kind == Instruction::kOperator && instruction.reason == Way::kNoRule &&
            (instruction.is_pure || !instruction.writes.empty()));
    torch::jit::Operation run = instruction.run;
    const bool varies = AnyVaries(stack);
    if (varies && OnlyHandlesValues(instruction.node)) return run(stack);
    bool writes_tensor = false;
    for (const size_t index : instruction.writes) {
      Require(stack[index].isTensor() ? Varies(stack[index].toTensor()) : !varies);
      writes_tensor |= stack[index].isTensor();
    }
    // A tensor that is written later must be made anew in each call.
    const bool makes_target = instruction.is_private && instruction.site;
    const bool is_metadata = instruction.rule.kind == Rule::kMetadata;
    if (!writes_tensor && (!varies || is_metadata) && !makes_target && !(is_metadata && instruction.is_private))
      return RunOnce(run, stack);
    RunVarying(instruction, run, stack);
  }

  void RunOnce(torch::jit::Operation& run, Stack& stack) {
    const std::vector<at::Tensor> given = StoredTensorsIn(stack);
    run(stack);
    for (const at::Tensor& each : StoredTensorsIn(stack)) {
      if (std::ranges::none_of(given, [&](const at::Tensor& input) { return input.is_alias_of(each); }))
        computed_.insert(each.storage().unsafeGetStorageImpl());
    }
  }

  void RunVarying(const Instruction& instruction, torch::jit::Operation& run, Stack& stack) {
    const Kernel* kernel = KernelOf(instruction.node);
    const bool is_own = IsOwnOperator(instruction.node) || (kernel != nullptr && kernel->LaunchesAllWork());
    // A view's place follows from sizes, unless a tensor gives it, as one may give the start of `narrow`.
    const bool may_view =
        (instruction.rule.kind == Rule::kView || instruction.rule.kind == Rule::kViewOrCopy) &&
        (InputNamed(instruction.node, "other") != nullptr || !AnyVaries(c10::ArrayRef(stack).slice(1)));
    Stack arguments = Keep(stack);
    // Weak references tell a view from a new tensor, and still let a kernel take over an input.
    const auto bases =
        c10::fmap(StoredTensorsIn(stack), [](const at::Tensor& each) { return each.storage().getWeakStorageImpl(); });
    const auto is_view = [&](const at::Tensor& each) {
      return std::ranges::any_of(
          bases, [&](const auto& base) { return base._unsafe_get_target() == each.storage().unsafeGetStorageImpl(); });
    };
    tasks_.clear();
    has_other_work_ = false;
    {
      current = is_own ? this : nullptr;
      const auto stop_recording = c10::make_scope_exit([] { current = nullptr; });
      run(stack);
    }
    const std::vector<at::Tensor> results = StoredTensorsIn(stack);
    const auto is_placed = [&](const at::Tensor& each) { return Varies(each) || is_view(each); };
    if (is_own && !has_other_work_ && std::ranges::all_of(results, is_placed)) {
      std::ranges::move(tasks_, std::back_inserter(recording_.stretches.back().tasks));
    } else if (!may_view || !std::ranges::all_of(results, is_view)) {
      AddForeignCall(run, std::move(arguments), stack,
                     [&](const at::Tensor& each) { return is_view(each) && (!is_own || tasks_.empty()); });
    }
  }

  // Moves the new tensors among the results into the arena.
  template <class IsView>
  void AddForeignCall(const torch::jit::Operation& run, Stack arguments, Stack& results, const IsView& is_view) {
    const std::optional<CallForm> form = FormOf(results);
    Require(form.has_value());
    ForeignCall call{run, std::move(arguments), form->key, {}};
    std::unordered_set<const c10::StorageImpl*> storages;
    for (IValue& result : results) {
      result = MapTensors(result, [&](const at::Tensor& each) {
        const bool is_copied = !is_view(each) && each.numel() > 0;
        // Copies of results that share memory would no longer share it.
        Require(!is_copied ||
                (each.is_non_overlapping_and_dense() && storages.insert(each.storage().unsafeGetStorageImpl()).second));
        at::Tensor placed = is_copied && !Varies(each) ? CopyToArena(each) : each;
        call.results.push_back({Keep(IValue(placed))[0].toTensor(), is_copied});
        return placed;
      });
    }
    recording_.stretches.back().then = std::move(call);
    recording_.stretches.emplace_back();
  }

  const GroupCode& code_;
  ArenaAllocator allocator_;
  std::vector<IValue> registers_;
  Recording recording_;
  Recorded recorded_;
  // The storages of the constants that this call has computed, until they are counted.
  std::unordered_set<const c10::StorageImpl*> computed_;
  // Of the operator that is running.
  std::vector<KernelTask> tasks_;
  bool has_other_work_ = false;
};

}  // namespace

bool MayRecord(const GroupCode& code) {
  return !code.obstacle && code.is_thread_safe && !code.exposes_arguments && code.changed_in_place.empty();
}

Recorded RecordCall(const GroupCode& code, const std::vector<IValue>& arguments, char* arena) {
  return Recorder(code, arena).Run(arguments);
}

}  // namespace ltn
