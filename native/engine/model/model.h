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

// A program on its device, with the queue of its calls. Methods return what JavaScript is to see.
class Model : public Resource, public std::enable_shared_from_this<Model> {
 public:
  static Packet Load(const FormatPlan& plan, Source source, const LoadOptions& options);

  explicit Model(const LoadOptions& options);
  ~Model() override;

  int64_t Bytes() const override { return weight_bytes_; }
  c10::Device device() const { return options_.device; }
  Strand& strand() { return *strand_; }

  Packet Open(const std::string& path, MethodForm form);
  // Call these only during a turn of the strand.
  Packet Call(Callable& method, const Packet& arguments, const CallOptions& options);
  Packet CallGroup(Callable& method, const GroupInput& input);
  // With `step`, it is that of a sequence.
  Packet Attribute(const std::string& path, const std::optional<StepOptions>& step);
  Packet Optimization(Callable& method);
  // Frees the program. No other call may be running.
  Packet Close();

 private:
  template <class Work>
  auto OnLane(const char* otherwise, bool casts, Work&& work);
  Program& program();
  void FreeProgram();
  Packet CallInPlace(Callable& method, const Packet& arguments, const CallOptions& options, Lane& lane);
  Packet CallInSequence(Callable& method, const Packet& arguments, const CallOptions& options, Lane& lane);

  const LoadOptions options_;
  const std::shared_ptr<Strand> strand_;
  std::unique_ptr<Program> program_;
  int64_t weight_bytes_ = 0;
};

struct HeldMethod : Resource {
  HeldMethod(std::shared_ptr<Model> model, Callable& callable)
      : model(std::move(model)), callable(callable), history(callable.history()) {}

  const std::shared_ptr<Model> model;
  // Dangles once the model is closed, which Model checks before it uses it.
  Callable& callable;
  const std::shared_ptr<GroupHistory> history;
};

}  // namespace ltn
