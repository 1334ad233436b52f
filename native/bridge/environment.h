#pragma once

#include <napi.h>

#include <functional>
#include <memory>
#include <span>

#include "bridge/mailbox.h"
#include "engine/base/warnings.h"
#include "engine/threads/strand.h"
#include "engine/wire/tape.h"

namespace ltn {

// The addon's state for one JavaScript thread: its shared tape, its mailbox and its callbacks.
class Environment {
 public:
  static Environment& Of(Napi::Env env);

  Environment(Napi::Env env, Napi::ArrayBuffer tape, Napi::Function complete, Napi::Function warn, bool is_main_thread);

  // Copies the arguments out of JavaScript's memory, which may change as soon as the call returns. Synchronous work
  // that writes to no argument may set `borrows`, to read the large arguments without a copy.
  Packet ReadPacket(Napi::Value own_tape, Napi::Value attachments, c10::Device destination = c10::kCPU,
                    bool borrows = false) const;

  // With ticket 0, runs `work` on this thread and returns its outcome. Otherwise an inference thread runs `work`, and
  // the `complete` callback gets the outcome. Without a strand, the work goes straight to the threads of `device`.
  Napi::Value Perform(Napi::Value ticket, Strand* strand, std::function<Packet()> work, c10::Device device = c10::kCPU);

  void Cancel(int64_t ticket) { mailbox_->Cancel(ticket); }

 private:
  // Leaves the value on the tape and returns its attachments.
  Napi::Value WritePacket(Napi::Env env, Packet packet, bool zero_copy) const;
  void EmitWarnings(Napi::Env env);
  void Deliver(Napi::Env env, Completion completion);

  Napi::Reference<Napi::ArrayBuffer> tape_reference_;
  std::span<double> tape_;
  const bool is_main_thread_;
  Napi::FunctionReference complete_;
  Napi::FunctionReference warn_;
  const std::shared_ptr<WarningLog> warnings_ = std::make_shared<WarningLog>();
  std::shared_ptr<Mailbox> mailbox_;
};

Napi::Value ToJs(Napi::Env env, const Failure& failure);

}  // namespace ltn
