// What a model file becomes, whatever its format.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/base/failure.h"
#include "engine/base/torch.h"
#include "engine/lockstep/group_runner.h"

namespace ltn {

struct LoadOptions {
  c10::Device device = c10::kCPU;
  std::optional<at::ScalarType> dtype;
  bool optimize = true;
  bool grad = false;
  bool cuda_graphs = false;
  // Linear layers in int8.
  bool quantize = false;
  int concurrency = 1;
};

// What a zip file's table of contents says of one record, which is named from below the top folder.
struct Checksum {
  std::string name;
  uint32_t crc = 0;
  bool compressed = false;
};

// A file's path, or else its contents.
struct Source {
  std::string path;
  std::string bytes;
  std::vector<Checksum> checksums;
};

// What one method has to do with the model's state. Caches do not count.
struct StateUse {
  // The names of the attributes.
  std::set<std::string> writes;
  bool reads = false;
};

// One part of the state that each sequence has for itself.
struct StateSlot {
  std::string name;
  bool changed_in_place;
  // As the file holds it. It must never be written.
  c10::IValue start;
};

// All that a program's calls write, apart from the weights that they only read.
class State {
 public:
  virtual ~State() = default;
  // Swaps these values with those in the first slots. Only the state from `Program::SequenceState` has slots.
  virtual void Swap(std::vector<c10::IValue>& values) = 0;
};

class Callable {
 public:
  virtual ~Callable() = default;
  virtual const c10::FunctionSchema& Schema() const = 0;
  // May be called by several threads at once, unless the program writes to itself.
  virtual c10::IValue Run(State& state, std::vector<c10::IValue> arguments) = 0;
  // The same, for a caller that will read what the call wrote into the arguments' tensors.
  virtual c10::IValue RunInPlace(State&, std::vector<c10::IValue>) {
    throw Failure(code::kArgument, "A compiled package works on copies of its arguments. Load the archive instead.");
  }
  // For several requests that write no state of the model's own. Null where they must run one by one.
  virtual std::unique_ptr<GroupRunner> BeginGroup(State&) { return nullptr; }
  // Whether a call may change, or keep, a tensor in the argument at this position.
  virtual bool MayWrite(size_t) const { return true; }
  // The positions of the int parameters that stand for a torch.dtype.
  virtual std::vector<int64_t> DTypeParameters() { return {}; }
  // The positions of the parameters that take a list in the widened form of this method.
  virtual std::vector<int64_t> Widenable() { return {}; }
  // The keys and lengths that the result is known to have, nested as the result is.
  virtual c10::IValue Outline() { return {}; }
  // The form of Optimization in lib/bridge/descriptions.ts, or None where no graph runs.
  virtual c10::IValue Optimization() { return {}; }

  const std::shared_ptr<GroupHistory>& history() const { return history_; }

 private:
  const std::shared_ptr<GroupHistory> history_ = std::make_shared<GroupHistory>();
};

// The form of MethodForm in lib/bridge/addon.ts.
enum class MethodForm {
  kPlain,
  // It takes a list for each tuple of one that it would only turn into a list.
  kWidened,
  // The path names an attribute, and the method assigns its one argument to that.
  kSetter,
};

class Program {
 public:
  virtual ~Program() = default;
  // The form of ModelDescription in lib/bridge/descriptions.ts.
  virtual c10::IValue Describe() = 0;
  // Called by the JavaScript thread, while other methods may be running. The program owns what it returns.
  virtual Callable& Open(const std::string& path, MethodForm form) = 0;
  virtual c10::IValue Attribute(State& state, const std::string& path) = 0;
  // The state that the file was loaded into.
  virtual State& OwnState() = 0;
  // A copy of that as it is now, over the same weights. It covers what the methods that are open by now write.
  virtual std::unique_ptr<State> NewState() = 0;
  // Opening a method may add to these, at the end.
  virtual std::shared_ptr<const std::vector<StateSlot>> Slots() const = 0;
  // What every sequence's values are swapped into for a step. Outside its slots it is as the file was, but for caches.
  virtual std::shared_ptr<State> SequenceState() = 0;
  virtual int64_t WeightBytes() const = 0;
  // Whether a call writes anything, be it only a cache. It can turn true when a method is opened.
  virtual bool WritesItself() const = 0;
  // By path, for the module's own methods and those that have been opened. Opening one can change the others.
  virtual const std::map<std::string, StateUse>& StateUses() const = 0;
};

}  // namespace ltn
