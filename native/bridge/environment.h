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

// What belongs to one JavaScript thread.
class Environment {
 public:
  static Environment& Of(Napi::Env env);

  Environment(Napi::Env env, Napi::ArrayBuffer tape, Napi::Function complete, Napi::Function warn, bool is_main_thread);

  // Copies the arguments out of JavaScript's memory, which may change as soon as the call returns.
  // Work that ends before the call returns, and writes to none of them, may borrow the large ones instead.
  Packet ReadPacket(Napi::Value own_tape, Napi::Value attachments, c10::Device destination = c10::kCPU,
                    bool borrows = false) const;

  // With ticket 0, does the work now and returns its outcome. Otherwise an inference thread does, and `complete` gets
  // the outcome. Without a strand, it is one of the threads of `device`.
  Napi::Value Perform(Napi::Value ticket, Strand* strand, std::function<Packet()> work, c10::Device device = c10::kCPU);

  void Cancel(int64_t ticket) { mailbox_->Cancel(ticket); }

 private:
  // Leaves the value on the tape and returns its attachments.
  Napi::Value WritePacket(Napi::Env env, Packet packet, bool may_lend) const;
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
