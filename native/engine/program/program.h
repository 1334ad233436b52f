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
#include "engine/kernels/vector/encoding.h"
#include "engine/lockstep/group_runner.h"

namespace ltn {

struct LoadOptions {
  c10::Device device = c10::kCPU;
  std::optional<at::ScalarType> dtype;
  bool optimize = true;
  bool grad = false;
  bool cuda_graphs = false;
  std::optional<WeightFormat> quantize;
  int concurrency = 1;
};

// One entry of a zip file's central directory. `name` is relative to the archive's top folder.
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

// How one method uses the model's state. Caches do not count as state.
struct StateUse {
  // The names of the attributes that the method writes.
  std::set<std::string> writes;
  bool reads = false;
};

// One part of the state that each sequence has for itself.
struct StateSlot {
  std::string name;
  bool changed_in_place;
  // The value that the file holds. It must never be written.
  c10::IValue start;
};

// Everything that a program's calls write. The weights, which calls only read, are not part of it.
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
  // Like Run, for a caller that will read what the call wrote into the arguments' tensors.
  virtual c10::IValue RunInPlace(State&, std::vector<c10::IValue>) {
    throw Failure(code::kArgument, "A compiled package works on copies of its arguments. Load the archive instead.");
  }
  // Runs the call with each operator timed, and returns a TimedCall of lib/bridge/descriptions.ts.
  virtual c10::IValue Profile(State&, std::vector<c10::IValue>, bool /*describes*/) {
    throw Failure(code::kArgument, "A compiled package has no operators to time.");
  }
  // Returns a runner for several requests that write none of the model's own state, or null if they must run one by
  // one.
  virtual std::unique_ptr<GroupRunner> BeginGroup(State&) { return nullptr; }
  // Whether a call may change, or keep, a tensor in the argument at this position.
  virtual bool MayWrite(size_t) const { return true; }
  // The positions of the int parameters that stand for a torch.dtype.
  virtual std::vector<int64_t> DTypeParameters() { return {}; }
  // The positions of the parameters that take a list when the method is opened as MethodForm::kWidened.
  virtual std::vector<int64_t> Widenable() { return {}; }
  // The keys and lengths that the result is known to have, nested as the result is.
  virtual c10::IValue Outline() { return {}; }
  // Returns an Optimization of lib/bridge/descriptions.ts, or None for a format that runs no graph.
  virtual c10::IValue Optimization() { return {}; }

  const std::shared_ptr<GroupHistory>& history() const { return history_; }

 private:
  const std::shared_ptr<GroupHistory> history_ = std::make_shared<GroupHistory>();
};

// Mirrors MethodForm in lib/bridge/addon.ts.
enum class MethodForm {
  kPlain,
  // Where the method takes a tuple of one item only to turn it into a list, this form takes a list of any length.
  kWidened,
  // The path names an attribute, and the method assigns its one argument to that attribute.
  kSetter,
};

class Program {
 public:
  virtual ~Program() = default;
  // Returns a ModelDescription of lib/bridge/descriptions.ts.
  virtual c10::IValue Describe() = 0;
  // Called by the JavaScript thread, while other methods may be running. The program owns what it returns.
  virtual Callable& Open(const std::string& path, MethodForm form) = 0;
  virtual c10::IValue Attribute(State& state, const std::string& path) = 0;
  // The state that the file was loaded into.
  virtual State& OwnState() = 0;
  // Copies the current OwnState, sharing the weights. The copy covers whatever the methods opened so far can write.
  virtual std::unique_ptr<State> NewState() = 0;
  // Opening a method may append slots.
  virtual std::shared_ptr<const std::vector<StateSlot>> Slots() const = 0;
  // The state that a step swaps its sequence's values into. Apart from slots and caches, it holds the file's values.
  virtual std::shared_ptr<State> SequenceState() = 0;
  virtual int64_t WeightBytes() const = 0;
  // Whether any call writes to the module, even if only to a cache. Opening a method can make this true.
  virtual bool WritesItself() const = 0;
  // By path, for the module's own methods and any others that were opened. Opening a method can change any entry.
  virtual const std::map<std::string, StateUse>& StateUses() const = 0;
};

}  // namespace ltn
