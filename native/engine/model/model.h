#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "engine/formats/formats.h"
#include "engine/model/group.h"
#include "engine/program/program.h"
#include "engine/threads/strand.h"
#include "engine/wire/pack.h"

namespace ltn {

// A program on its device, with the queue of its calls. The methods return packets for JavaScript to read.
class Model : public Resource, public std::enable_shared_from_this<Model> {
 public:
  static Packet Load(const FormatPlan& plan, Source source, const LoadOptions& options);

  explicit Model(const LoadOptions& options);
  ~Model() override;

  int64_t Bytes() const override { return weight_bytes_; }
  c10::Device device() const { return options_.device; }
  Strand& strand() { return *strand_; }

  Packet Open(const std::string& path, MethodForm form);
  // Call the methods from here to `Close` only during a turn of the strand.
  Packet Call(Callable& method, const Packet& arguments, const CallOptions& options);
  Packet CallGroup(Callable& method, const GroupInput& input);
  // Reads the attribute from the state of `sequence` if one is given, and default_code from the model's own state.
  Packet Attribute(const std::string& path, const std::optional<StepCall>& sequence);
  Packet Optimization(Callable& method);
  // Frees the program. No other call may be running.
  Packet Close();

 private:
  template <class Work>
  auto OnLane(const char* default_code, bool casts, Work&& work);
  Program& program();
  void FreeProgram();
  // One overload for each kind of call.
  Packet Run(PlainCall, Callable& method, const Packet& arguments, const PackOptions& options, Lane& lane);
  Packet Run(WarmUpCall, Callable& method, const Packet& arguments, const PackOptions& options, Lane& lane);
  Packet Run(ProfileCall call, Callable& method, const Packet& arguments, const PackOptions& options, Lane& lane);
  Packet Run(const StepCall& call, Callable& method, const Packet& arguments, const PackOptions& options, Lane& lane);
  Packet Run(const DecoderCall& call, Callable& method, const Packet& arguments, const PackOptions&, Lane& lane);

  const LoadOptions options_;
  const std::shared_ptr<Strand> strand_;
  std::unique_ptr<Program> program_;
  int64_t weight_bytes_ = 0;
};

struct HeldMethod : Resource {
  HeldMethod(std::shared_ptr<Model> model, Callable& callable)
      : model(std::move(model)), callable(callable), history(callable.history()) {}

  const std::shared_ptr<Model> model;
  // This reference dangles once the model is closed. Model checks for that before it uses the reference.
  Callable& callable;
  const std::shared_ptr<GroupHistory> history;
};

}  // namespace ltn
